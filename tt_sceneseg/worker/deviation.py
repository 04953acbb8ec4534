"""How far an output is from what was expected, and where."""

import math
from typing import Any

import numpy as np

from tt_sceneseg.hardware.formats import TILE


def parts(outputs: Any) -> tuple[Any, ...]:
    """The outputs as a tuple, since a variant may return one tensor or several."""
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def shapes(outputs: Any) -> list[tuple[int, ...]]:
    return [part.shape for part in parts(outputs)]


def errors(outputs: Any, references: Any) -> dict[str, float | None]:
    """The error columns of a row. With several outputs, each column has the worst of them."""
    of_parts = [_errors(*pair) for pair in zip(parts(outputs), parts(references), strict=True)]
    worst: dict[str, float | None] = {}
    for column in of_parts[0]:
        values = [part[column] for part in of_parts]
        known = [value for value in values if value is not None]
        worst[column] = min(known, default=None) if column == "pcc" else max(known, default=None)
    return worst


def _errors(output: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
    gaps = distance(output, reference).ravel()
    largest = float(gaps.max())
    scale = magnitude(reference)
    return {
        "max_abs_err": largest,
        "max_rel_err": largest / scale if scale else None,
        "rms_err": float(np.sqrt(gaps @ gaps / gaps.size)),
        "pcc": _correlation(output, reference) if np.isfinite(largest) else None,
    }


def _correlation(output: np.ndarray, reference: np.ndarray) -> float | None:
    """Pearson's correlation where the reference is finite. It is None if either is constant there.

    `np.corrcoef` would copy both arrays twice.
    """
    finite = np.isfinite(reference)
    if not finite.any():
        return None
    if not finite.all():
        output = output[finite]
        reference = reference[finite]
    if output.min() == output.max() or reference.min() == reference.max():
        return None
    left = _centred(output)
    right = _centred(reference)
    return float(np.clip(left @ right / np.sqrt(left @ left) / np.sqrt(right @ right), -1, 1))


def _centred(values: np.ndarray) -> np.ndarray:
    mean = values.mean(dtype=np.float64, keepdims=True)  # an array, so that the difference is float64 too
    return values.ravel() - mean.ravel()


def magnitude(values: np.ndarray) -> float:
    """The largest magnitude that is finite. One infinity must not make a limit infinite."""
    highest = float(values.max(initial=0))
    lowest = float(values.min(initial=0))
    if math.isfinite(highest) and math.isfinite(lowest):
        return max(highest, -lowest)
    return magnitude(values[np.isfinite(values)])


def differing(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Where the bits differ. Arrays of two types are both made the wider first."""
    wider = np.promote_types(left.dtype, right.dtype)
    bits = f"u{wider.itemsize}"
    with np.errstate(invalid="ignore"):  # the soil is a signalling NaN
        return left.astype(wider, copy=False).view(bits) != right.astype(wider, copy=False).view(bits)


def distance(output: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Absolute differences, as (rows, channels).

    NaN or an infinity is at no distance from its like, and infinitely far from anything else.
    """
    with np.errstate(invalid="ignore"):
        gaps = np.atleast_1d(np.subtract(output, expected, dtype=np.float64))
    np.abs(gaps, out=gaps)  # in place, since an output may have hundreds of megabytes
    if not np.isfinite(gaps.max(initial=0)):
        alike = (output == expected) | (np.isnan(output) & np.isnan(expected))
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
        gaps = np.where(alike, 0, gaps)
    channels = output.shape[-1] if output.ndim else 1
    return gaps.reshape(-1, channels)


def locate(output: np.ndarray, expected: np.ndarray, bad: np.ndarray, hw: tuple[int, int] | None) -> str:
    """Say where the worst of the bad values is, and how the others lie. With `hw`, the rows are an image's pixels."""
    gaps = distance(output, expected)
    width = gaps.shape[1]
    bad = bad.reshape(gaps.shape)
    worst = int(np.where(bad, gaps, -1).argmax())
    row, channel = divmod(worst, width)
    bad_rows, bad_channels = np.nonzero(bad)
    tiles = len(np.unique(bad_rows // TILE * width + bad_channels // TILE))
    channels = len(np.unique(bad_channels))
    text = (
        f"worst at row {row}, channel {channel}, tile ({row // TILE}, {channel // TILE}):"
        f" {written(output.flat[worst])} for {written(expected.flat[worst])};"
        f" {len(bad_rows)} of {bad.size} values, in {_counted(tiles, 'tile')} and {_counted(channels, 'channel')}"
    )
    if hw is None:
        return text
    pixel = divmod(row % (hw[0] * hw[1]), hw[1])
    return f"{text}; worst pixel {pixel}, {_region(bad_rows, hw)}"


def written(value: np.generic) -> str:
    """Write a value. A whole number of up to 12 digits gets them all, since two may differ only in the last."""
    number = float(value.item())
    return f"{number:.0f}" if number.is_integer() and 0 < abs(number) < 1e12 else f"{number:.8g}"


def name_part(where: np.ndarray) -> str:
    """Name these values of an output: as a tile if they are all of one, and otherwise as a part."""
    where = np.atleast_1d(where)
    where = where.reshape(-1, where.shape[-1])
    row, column = (int(index) // TILE for index in np.unravel_index(where.argmax(), where.shape))
    tile = where[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
    if tile.all() and tile.size == where.sum():
        return f"tile ({row}, {column})"
    return "a part of the output"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _region(rows: np.ndarray, hw: tuple[int, int]) -> str:
    height, width = hw
    y, x = np.divmod(rows % (height * width), width)
    on_border = (y == 0) | (x == 0) | (y == height - 1) | (x == width - 1)
    if on_border.all():
        return "all on the border"
    if on_border.any():
        return "border and interior"
    return "all in the interior"
