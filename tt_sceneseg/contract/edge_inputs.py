"""The extreme inputs that a case gets unless it makes its own."""

from collections.abc import Callable, Mapping, Sequence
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
USUAL_NAMES = ("black", "white", "saturating", "tiny", *OF_FLOATS)
# The values that are put into an input in turn. Each sign comes first once, since a small input has room for only one.
NON_FINITE = {"NaN": (np.nan, -np.nan), "infinite": (np.inf, -np.inf), "negative infinite": (-np.inf, np.inf)}
NON_FINITE_VALUES = 4  # in an input; so few, that a layer which sums still has finite outputs


class Indices(np.ndarray):
    """Marks an input of indices, counts or shifts. The layer is not defined for others, so the edges leave it alone."""


class Edge(NamedTuple):
    """One set of extreme inputs."""

    arrays: Sequence[np.ndarray]
    gain: float = 1  # inputs this many times the usual size may have errors this many times the limit
    lenient: bool = False  # a variant fails it only where stock, or else float32 arithmetic, copes with it


def usual_edges(arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
    """Make black, white, saturating and tiny inputs from the usual ones, and for floats the lenient edges too."""

    def made_by(make: Callable[[np.ndarray], np.ndarray], only_floats: bool = False) -> list[np.ndarray]:
        return [
            array if isinstance(array, Indices) or (only_floats and not _is_float(array)) else _made(make, array)
            for array in arrays
        ]

    varied = [array for array in arrays if not isinstance(array, Indices)]
    only_pixels = all(array.dtype == np.uint8 for array in varied)
    edges = {
        "black": Edge(made_by(np.zeros_like)),
        "white": Edge(made_by(_white)),
        "saturating": Edge(made_by(_saturating), gain=1 if only_pixels else SATURATION),
        "tiny": Edge(made_by(_tiny)),
    }
    if any(map(_is_float, varied)):
        for name, make in OF_FLOATS.items():
            edges[name] = Edge(made_by(make, only_floats=True), lenient=True)
    return edges


def is_scaled_as_usual(edges: Mapping[str, Edge], index: int, array: np.ndarray) -> bool:
    """Whether a case's edges keep those that scale this input. If not, its layer may be undefined at other sizes."""
    makers: dict[str, Callable[[np.ndarray], np.ndarray]] = {"saturating": _saturating}
    if _is_float(array):
        makers |= {name: OF_FLOATS[name] for name in ("small", "large")}
    return all(
        name in edges and np.array_equal(edges[name].arrays[index], _made(make, array), equal_nan=True)
        for name, make in makers.items()
    )


def non_finite_edges(arrays: Sequence[np.ndarray], chosen: Sequence[int]) -> dict[str, Edge]:
    """Put NaN, and then infinity, into a few places of the chosen inputs: of all together, and of each alone.

    An edge's key is what a message calls it.
    """
    groups = {"": chosen} if chosen else {}
    if len(chosen) > 1:
        groups |= {f" {index}": [index] for index in chosen}
    edges = {}
    for name, values in NON_FINITE.items():
        for suffix, group in groups.items():
            changed = [_sprinkled(array, values) if index in group else array for index, array in enumerate(arrays)]
            edges[f"the {name} input{suffix} of non_finite"] = Edge(changed)
    return edges


def _sprinkled(array: np.ndarray, values: Sequence[float]) -> np.ndarray:
    """A copy that has these values in turn at places from its first to its last."""
    count = min(NON_FINITE_VALUES, max(array.size // 2, 1))
    places = np.linspace(0, array.size - 1, count).astype(int)
    changed = array.copy()
    changed.flat[places] = np.resize(values, count)
    return changed


def _made(make: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # an edge that overflows is passed over
        return make(array).astype(array.dtype)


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
