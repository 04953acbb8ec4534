"""What an exception in the worker means."""

from tt_sceneseg.program.ttnn_errors import compiler_error, is_device_timeout, one_line
from tt_sceneseg.system.errors import InputError, ProbeError, UnsupportedError
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, plain_text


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
        return Fault(FaultKind.COMPILE_ERROR, plain_text(line), in_kernel)
    return Fault(FaultKind.ERROR, first_words(error), activity)


def first_words(error: BaseException) -> str:
    """The exception as one line, without ttnn's backtrace."""
    line = plain_text(one_line(error))
    if isinstance(error, InputError | ProbeError | UnsupportedError):
        return line
    return f"{type(error).__name__}: {line}"
