"""Defines the errors that say whose fault they are."""


class InputError(ValueError):
    """The user's input or set-up is wrong. The message names the cause, and the command exits with 2."""


class WrongFile(InputError):
    """A file is not of a kind that can be used.

    The message says what the file is instead. It is worded to follow the file's name, which the catcher puts before it.
    """


class ProbeError(ValueError):
    """A probe gave the harness something that it cannot use, through no fault of the kernel."""


class UnsupportedError(RuntimeError):
    """This backend cannot do what was asked, through no fault of the kernel."""
