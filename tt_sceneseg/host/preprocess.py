"""From an image file to the uint8 frame that the network takes."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tt_sceneseg.reference.config import INPUT_HW, channel_statistics
from tt_sceneseg.system.errors import InputError

MAX_PIXELS = 64_000_000


@dataclass(frozen=True)
class PreparedImage:
    pixels: np.ndarray  # uint8, (320, 640, 3), in `channel_order`
    channel_order: str
    frame_hw: tuple[int, int]  # before the resize

    def device_input(self) -> np.ndarray:
        return row_pages(self.pixels)


def row_pages(pixels: np.ndarray) -> np.ndarray:
    """Pixels as (1, 1, H, W * 3), so that each image row is one page of device memory."""
    return pixels.reshape(1, 1, len(pixels), -1)


def prepare_image(path: str | Path, channel_order: str = "bgr") -> PreparedImage:
    """Decode and resize as Autoware's node does. The normalisation is folded into the stem's weights."""
    return prepared(decode(Path(path)), channel_order)


def prepared(frame: np.ndarray, channel_order: str) -> PreparedImage:
    channel_statistics(channel_order)
    pixels = cv2.resize(frame, INPUT_HW[::-1], interpolation=cv2.INTER_LINEAR)
    if channel_order == "rgb":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return PreparedImage(pixels, channel_order, (frame.shape[0], frame.shape[1]))


def decode(path: Path) -> np.ndarray:
    """Upright 8-bit BGR. Pillow goes first: OpenCV would allocate any size, and paint a truncated JPEG grey."""
    too_large = InputError(f"image {path} is too large: the limit is {MAX_PIXELS // 10**6} million pixels")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise too_large
                image.load()
        data = np.fromfile(path, np.uint8)
        frame = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if frame is not None and frame.dtype != np.uint8:
            frame = _narrowed(frame, data, path)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        raise InputError(f"image {path} does not exist") from None
    except (OSError, SyntaxError, ValueError, cv2.error) as error:
        raise InputError(f"image {path} cannot be decoded: {error}") from None
    if frame is None:
        raise InputError(f"image {path} cannot be decoded: OpenCV does not read its format; save it as PNG")
    return frame


def _narrowed(frame: np.ndarray, data: np.ndarray, path: Path) -> np.ndarray | None:
    """Cameras put 10, 12 or 14 bits into 16, and the file seldom says so."""
    if frame.dtype != np.uint16:
        raise InputError(f"image {path} has {frame.dtype} values, whose range is unknown; save it with 8 or 16 bits")
    bits = next(each for each in (8, 10, 12, 14, 16) if frame.max() < 2**each)
    if bits == 16 or not frame.any():
        return cv2.imdecode(data, cv2.IMREAD_COLOR)
    warnings.warn(
        f"image {path} has no value over {2**bits - 1}, and is read as {bits} bits; if it is only dark, save it with 8",
        stacklevel=1,
    )
    return (frame >> (bits - 8)).astype(np.uint8)
