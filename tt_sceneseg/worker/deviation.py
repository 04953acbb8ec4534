"""How far an output is from another, and where."""

from typing import Any

import cv2
import numpy as np

from tt_sceneseg.hardware.formats import TILE


def parts(outputs: Any) -> tuple[Any, ...]:
    """A variant may return one tensor or several."""
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def errors(outputs: Any, references: Any) -> dict[str, float | None]:
    """The worst of each kind over the outputs."""
    each = [_errors(*pair) for pair in zip(parts(outputs), parts(references), strict=True)]
    known = {name: [value for found in each if (value := found[name]) is not None] for name in each[0]}
    return {name: (min if name == "pcc" else max)(values, default=None) for name, values in known.items()}


def _errors(output: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
    gaps, scale, finite = distance(output, reference).ravel(), magnitude(reference), np.isfinite(reference)
    largest = float(gaps.max())
    pair = (output, reference) if finite.all() else (output[finite], reference[finite])
    return {
        "max_abs_err": largest,
        "max_rel_err": largest / scale if scale else None,
        "rms_err": float(np.sqrt(gaps @ gaps / gaps.size)),
        "pcc": _correlation(*pair) if np.isfinite(largest) and finite.any() else None,
    }


def _correlation(a: np.ndarray, b: np.ndarray) -> float | None:
    """None if either is constant. `corrcoef` would copy both, twice."""
    if a.min() == a.max() or b.min() == b.max():
        return None
    a, b = (each.ravel() - each.mean(dtype=np.float64, keepdims=True).ravel() for each in (a, b))
    return float(np.clip(a @ b / np.sqrt(a @ a) / np.sqrt(b @ b), -1, 1))


def magnitude(values: np.ndarray) -> float:
    """The largest that is finite. One infinity must not make a limit infinite."""
    finite = np.isfinite(values)
    return max(float(values.max(initial=0, where=finite)), -float(values.min(initial=0, where=finite)))


def differing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where the bits differ. Arrays of two types are compared in the wider."""
    kind = np.promote_types(a.dtype, b.dtype)
    return a.astype(kind, copy=False).view(f"u{kind.itemsize}") != b.astype(kind, copy=False).view(f"u{kind.itemsize}")


def distance(output: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Absolute differences as (rows, channels). NaN or an infinity is at 0 from its like, and infinitely far else."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(output.astype(np.float64) - expected)
    if not np.isfinite(gaps).all():
        alike = (output == expected) | (np.isnan(output) & np.isnan(expected))
        gaps = np.where(alike, 0, np.where(np.isnan(gaps), np.inf, gaps))
    return gaps.reshape(-1, output.shape[-1] if output.ndim else 1)


def locate(output: np.ndarray, expected: np.ndarray, bad: np.ndarray, hw: tuple[int, int] | None) -> str:
    """The worst element with its tile and channel, and how the bad ones lie."""
    gaps = distance(output, expected)
    bad = bad.reshape(gaps.shape)
    worst = int(np.where(bad, gaps, -1).argmax())
    row, channel = divmod(worst, gaps.shape[1])
    rows, channels = np.nonzero(bad)
    tiles = len(np.unique(rows // TILE * gaps.shape[1] + channels // TILE))
    text = (
        f"worst at row {row}, channel {channel}, tile ({row // TILE}, {channel // TILE}):"
        f" {output.flat[worst]:.8g} for {expected.flat[worst]:.8g};"
        f" {len(rows)} of {bad.size} values, in {tiles} tiles and {len(np.unique(channels))} channels"
    )
    if hw is None:
        return text
    y, x = np.divmod(rows % (hw[0] * hw[1]), hw[1])
    border = (y == 0) | (x == 0) | (y == hw[0] - 1) | (x == hw[1] - 1)
    region = "all on the border" if border.all() else "border and interior" if border.any() else "all in the interior"
    return f"{text}; worst pixel {divmod(row % (hw[0] * hw[1]), hw[1])}, {region}"


def error_picture(output: np.ndarray, expected: np.ndarray, hw: tuple[int, int] | None) -> np.ndarray:
    """A BGR heat map, by pixel or else rows by channels: black is right, and the brightest is the worst."""
    gaps = distance(output, expected)
    if hw:
        gaps = gaps.max(1).reshape(-1, hw[1])
    for axis in (0, 1):  # shrink by maximum, so that one bad value stays visible
        gaps = np.maximum.reduceat(gaps, np.arange(0, gaps.shape[axis], gaps.shape[axis] // 640 + 1), axis)
    scale = gaps[np.isfinite(gaps)].max(initial=0) or 1
    levels = (255 * np.minimum(gaps / scale, 1)).astype(np.uint8)
    size = (640, int(np.clip(640 * len(levels) / levels.shape[1], 40, 320)))
    return cv2.applyColorMap(cv2.resize(levels, size, interpolation=cv2.INTER_NEAREST), cv2.COLORMAP_INFERNO)
