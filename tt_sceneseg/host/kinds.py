"""Tells images from videos, without loading the video library."""

import warnings
from pathlib import Path

from PIL import Image

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# FFmpeg would read these as videos of one frame, and would give a single tile of some.
RARE_IMAGE_SUFFIXES = {".avif", ".exr", ".hdr", ".heic", ".heif", ".jxl", ".pfm", ".svg"}
VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mxf", ".ogv", ".webm", ".wmv"),
    *(".m2ts", ".mpeg", ".mpg", ".mts", ".ts"),
    *(".264", ".265", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"),  # raw streams
}
# Pillow knows more, but it also claims MPEG video, and formats with so weak a signature that a video can match it.
IMAGE_FORMATS = {"AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "MPO", "PNG", "PPM", "SUN", "TIFF", "WEBP"}
ANIMATED_FORMATS = {"GIF", "PNG"}  # FFmpeg reads every frame of these


def has_image_suffix(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir()


def has_video_suffix(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def is_video(path: Path) -> bool:
    """Tell whether a file is to be read as a video. Under an unusual suffix, whatever is no image is tried as one."""
    if has_video_suffix(path):
        return True
    if path.suffix.lower() in IMAGE_SUFFIXES | RARE_IMAGE_SUFFIXES or not path.is_file():
        return False
    return not _is_still_image(path)


def _is_still_image(path: Path) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a large image, which is refused when it is decoded
            with Image.open(path) as image:
                is_animation = image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)
                return image.format in IMAGE_FORMATS and not is_animation
    except Image.DecompressionBombError:
        return True
    except (OSError, SyntaxError, ValueError):
        return False
