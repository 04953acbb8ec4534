"""The extreme inputs that a case gets unless it makes its own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

SATURATION = 32  # times the usual size
TINY = 2.0**-60
# Further edges for float inputs. They vary the sign, the offset against the spread, and the scale.
OF_FLOATS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "negative": lambda array: -np.abs(array),
    "positive": np.abs,
    "offset": lambda array: array + 32 * array.std(),
    "far offset": lambda array: array - 1024 * array.std(),
    "small": lambda array: array * 2.0**-12,
    "large": lambda array: array * 2.0**12,
}


class Edge(NamedTuple):
    """One set of extreme inputs."""

    arrays: Sequence[np.ndarray]
    gain: float = 1  # inputs this many times the usual size may have errors this many times the limit
    lenient: bool = False  # a variant fails it only where stock, or else float32 arithmetic, copes with it


def usual_edges(arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
    """Make black, white, saturating and tiny inputs from the usual ones, and for floats the lenient edges too."""

    def made_by(make: Callable[[np.ndarray], np.ndarray]) -> list[np.ndarray]:
        return [make(array).astype(array.dtype) for array in arrays]

    only_pixels = all(array.dtype == np.uint8 for array in arrays)
    edges = {
        "black": Edge(made_by(np.zeros_like)),
        "white": Edge(made_by(_white)),
        "saturating": Edge(made_by(_saturating), gain=1 if only_pixels else SATURATION),
        "tiny": Edge(made_by(_tiny)),
    }
    if any(map(_is_float, arrays)):
        for name, make in OF_FLOATS.items():
            edges[name] = Edge([make(array) if _is_float(array) else array for array in arrays], lenient=True)
    return edges


def _is_float(array: np.ndarray) -> bool:
    return array.dtype.kind == "f"


def _white(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return np.full_like(array, 255)
    return np.full_like(array, np.abs(array).mean())


def _saturating(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return np.where(array > array.mean(), 255, 0)
    return array * SATURATION


def _tiny(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "iu":
        return array & 1
    return array * TINY
