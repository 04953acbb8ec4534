"""Turns an image file into the uint8 frame that the network takes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tt_sceneseg.reference.config import INPUT_HW, require_channel_order
from tt_sceneseg.system.errors import InputError

MAX_PIXELS = 64_000_000
CAMERA_BIT_DEPTHS = (8, 10, 12, 14, 16)


@dataclass(frozen=True)
class PreparedImage:
    """A frame at the network's size, which remembers the size that it had."""

    pixels: np.ndarray  # uint8, (320, 640, 3), in `channel_order`
    channel_order: str
    frame_hw: tuple[int, int]  # before the resize

    def device_input(self) -> np.ndarray:
        return row_pages(self.pixels)


def row_pages(pixels: np.ndarray) -> np.ndarray:
    """Reshape pixels to (1, 1, H, W * 3), so that each image row is one page of device memory."""
    return pixels.reshape(1, 1, len(pixels), -1)


def prepare_image(path: str | Path, channel_order: str = "bgr") -> PreparedImage:
    """Decode and resize as Autoware's node does. The normalisation is folded into the stem's weights."""
    return prepared(decode(Path(path)), channel_order)


def prepared(frame: np.ndarray, channel_order: str) -> PreparedImage:
    """Resize a BGR frame to the network's size, and put its channels in the given order."""
    require_channel_order(channel_order)
    height, width = INPUT_HW
    pixels = cv2.resize(frame, (width, height), interpolation=cv2.INTER_LINEAR)
    if channel_order == "rgb":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return PreparedImage(pixels, channel_order, (frame.shape[0], frame.shape[1]))


def decode(path: Path) -> np.ndarray:
    """Read an image as upright 8-bit BGR."""
    with decoding(path):
        require_whole_and_small(path)
        frame = _decode_with_opencv(path)
    if frame is None:
        raise InputError(f"image {path} cannot be decoded: OpenCV does not read its format; save it as PNG")
    return frame


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises inside this block into an InputError that names the file."""
    try:
        yield
    except InputError:  # which is a ValueError, and already says what is wrong
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except FileNotFoundError:
        raise InputError(f"image {path} does not exist") from None
    except (OSError, SyntaxError, ValueError, cv2.error) as error:
        raise InputError(f"image {path} cannot be decoded: {error}") from None


def require_whole_and_small(path: Path) -> None:
    """Have Pillow check the file first. OpenCV would allocate any size, and paint a truncated JPEG grey."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise _too_large(path)
            image.load()


def _too_large(path: Path) -> InputError:
    return InputError(f"image {path} is too large: the limit is {MAX_PIXELS // 10**6} million pixels")


def _decode_with_opencv(path: Path) -> np.ndarray | None:
    """Decode an image, and narrow it to 8 bits. Cameras put 10, 12 or 14 bits into 16, and the file seldom says so."""
    encoded = np.fromfile(path, np.uint8)
    frame = cv2.imdecode(encoded, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if frame is None or frame.dtype == np.uint8:
        return frame
    if frame.dtype != np.uint16:
        raise InputError(f"image {path} has {frame.dtype} values, whose range is unknown; save it with 8 or 16 bits")
    brightest = int(frame.max())
    bits = min(depth for depth in CAMERA_BIT_DEPTHS if brightest < 2**depth)
    if bits == 16 or brightest == 0:
        return cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    warnings.warn(
        f"image {path} has no value over {2**bits - 1}, and is read as {bits} bits; if it is only dark, save it with 8",
        stacklevel=1,
    )
    return (frame // 2 ** (bits - 8)).astype(np.uint8)
