"""What an exception in the worker means. ttnn raises RuntimeError for everything, so its text has to be read."""

import re
import traceback

from tt_sceneseg.system.errors import InputError, ProbeError, UnsupportedError
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, plain_text

BUILD_FAILED = re.compile(r"(?:build|compile|link) fail(?:ed|ure)|Failed to generate binaries")
COMPILER_ERROR = re.compile(r"(?:[^\s/]+:\d+:\d+: (?:fatal )?error: |undefined reference to ).*")


def fault_of(error: BaseException, stage: Activity) -> Fault:
    if isinstance(error, UnsupportedError):
        return Fault(FaultKind.UNSUPPORTED, first_words(error), stage._replace(blame=Blame.SETUP))
    if isinstance(error, ProbeError):
        return Fault(FaultKind.ERROR, first_words(error), stage._replace(blame=Blame.PROBE))
    in_kernel = stage._replace(blame=Blame.KERNEL) if stage.variant else stage
    if is_device_timeout(error):
        return Fault(FaultKind.HANG, first_words(error), in_kernel)
    if stage.variant and (line := compiler_error(error)):
        return Fault(FaultKind.COMPILE_ERROR, line, in_kernel)
    return Fault(FaultKind.ERROR, first_words(error), stage)


def first_words(error: BaseException) -> str:
    named = "" if isinstance(error, InputError | ProbeError | UnsupportedError) else f"{type(error).__name__}: "
    return named + " ".join(plain_text(error).partition("backtrace:")[0].split())[:600]


def is_device_timeout(error: BaseException) -> bool:
    return "TIMEOUT: device timeout" in _whole(error)


def compiler_error(error: BaseException) -> str | None:
    line = BUILD_FAILED.search(text := _whole(error)) and COMPILER_ERROR.search(text)
    return line[0][:500] if line else None


def _whole(error: BaseException) -> str:
    """With the exceptions before it: the clean-up after one often raises too, and hides it."""
    return plain_text("".join(traceback.format_exception(error)))
