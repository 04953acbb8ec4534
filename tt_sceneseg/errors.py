"""Errors that say whose fault they are."""


class InputError(ValueError):
    """The user's input or set-up is wrong. The message names the cause, and the command exits with 2."""


class UnsupportedError(RuntimeError):
    """This backend cannot do what was asked, through no fault of the kernel."""
