"""What an exception in the worker means. ttnn raises RuntimeError for everything, so its text has to be read."""

import re
import traceback

from tt_sceneseg.system.errors import InputError, ProbeError, UnsupportedError
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, plain_text

BUILD_FAILED = re.compile(r"(?:build|compile|link) fail(?:ed|ure)|Failed to generate binaries")
COMPILER_ERROR = re.compile(r"(?:[^\s/]+:\d+:\d+: (?:fatal )?error: |undefined reference to ).*")
REASON_CHARACTERS, COMPILER_CHARACTERS = 600, 500


def fault_of(error: BaseException, activity: Activity) -> Fault:
    """The kind of fault that this exception is, and whose."""
    if isinstance(error, UnsupportedError):
        return Fault(FaultKind.UNSUPPORTED, first_words(error), activity._replace(blame=Blame.SETUP))
    if isinstance(error, ProbeError):
        return Fault(FaultKind.ERROR, first_words(error), activity._replace(blame=Blame.PROBE))
    # A variant's hang or compile error is the kernel's, even if one of the probe's own checks met it.
    in_kernel = activity._replace(blame=Blame.KERNEL) if activity.variant else activity
    if is_device_timeout(error):
        return Fault(FaultKind.HANG, first_words(error), in_kernel)
    if activity.variant and (line := compiler_error(error)):
        return Fault(FaultKind.COMPILE_ERROR, line, in_kernel)
    return Fault(FaultKind.ERROR, first_words(error), activity)


def first_words(error: BaseException) -> str:
    """The exception as one line, without ttnn's backtrace."""
    message = plain_text(error).partition("backtrace:")[0]
    line = " ".join(message.split())[:REASON_CHARACTERS]
    if isinstance(error, InputError | ProbeError | UnsupportedError):
        return line
    return f"{type(error).__name__}: {line}"


def is_device_timeout(error: BaseException) -> bool:
    return "TIMEOUT: device timeout" in _with_causes(error)


def compiler_error(error: BaseException) -> str | None:
    """The compiler's first error, if the exception is that of a failed build."""
    text = _with_causes(error)
    if not BUILD_FAILED.search(text):
        return None
    line = COMPILER_ERROR.search(text)
    return line[0][:COMPILER_CHARACTERS] if line else None


def _with_causes(error: BaseException) -> str:
    """The exception with those before it. The clean-up after one often raises too, and hides it."""
    return plain_text("".join(traceback.format_exception(error)))
