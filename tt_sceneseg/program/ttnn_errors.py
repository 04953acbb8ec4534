"""Reads ttnn's exceptions. It raises RuntimeError for everything, so their text has to tell them apart."""

import re
import traceback

BUILD_FAILED = re.compile(r"(?:build|compile|link) fail(?:ed|ure)|Failed to generate binaries")
COMPILER_ERROR = re.compile(r"(?:[^\s/]+:\d+:\d+: (?:fatal )?error: |undefined reference to ).*")
TOO_LARGE = "too large for kernel config buffer"
LINE_CHARACTERS, COMPILER_CHARACTERS = 600, 500


def one_line(error: BaseException) -> str:
    """Return the exception's message as one line, without ttnn's backtrace."""
    message = str(error).partition("backtrace:")[0]
    return " ".join(message.split())[:LINE_CHARACTERS]


def is_device_timeout(error: BaseException) -> bool:
    return "TIMEOUT: device timeout" in _with_causes(error)


def compiler_error(error: BaseException) -> str | None:
    """Return the compiler's first error, if the exception is that of a failed build."""
    text = _with_causes(error)
    if not BUILD_FAILED.search(text):
        return None
    line = COMPILER_ERROR.search(text)
    return line[0][:COMPILER_CHARACTERS] if line else None


def _with_causes(error: BaseException) -> str:
    """The exception with those before it. The clean-up after one often raises too, and hides it."""
    return "".join(traceback.format_exception(error))
