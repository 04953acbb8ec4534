"""How far an output is from another, and where."""

import numpy as np

from tt_sceneseg.backends.base import TILE


def errors(output: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
    difference = output.astype(np.float64) - reference
    largest, scale = float(np.abs(difference).max()), float(np.abs(reference).max())
    varies = bool(np.isfinite(largest) and np.ptp(output) and np.ptp(reference))
    return {
        "max_abs_err": largest,
        "max_rel_err": largest / scale if scale else None,
        "rms_err": float(np.sqrt(np.mean(difference**2))),
        "pcc": float(np.corrcoef(output.ravel(), reference.ravel())[0, 1]) if varies else None,
    }


def differing(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Where the float32 bits differ."""
    return np.asarray(a, np.float32).view(np.uint32) != np.asarray(b, np.float32).view(np.uint32)


def distance(output: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Absolute differences as (rows, channels), infinite where either is not a number."""
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(output.astype(np.float64) - expected), nan=np.inf, posinf=np.inf)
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
    import cv2

    gaps = distance(output, expected)
    if hw:
        gaps = gaps.max(1).reshape(-1, hw[1])
    for axis in (0, 1):  # shrink by maximum, so that one bad value stays visible
        gaps = np.maximum.reduceat(gaps, np.arange(0, gaps.shape[axis], gaps.shape[axis] // 640 + 1), axis)
    scale = gaps[np.isfinite(gaps)].max(initial=0) or 1
    levels = (255 * np.minimum(gaps / scale, 1)).astype(np.uint8)
    size = (640, int(np.clip(640 * len(levels) / levels.shape[1], 40, 320)))
    return cv2.applyColorMap(cv2.resize(levels, size, interpolation=cv2.INTER_NEAREST), cv2.COLORMAP_INFERNO)
