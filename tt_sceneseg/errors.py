"""The errors that say whose fault they are. The code is in `system/errors.py`."""

from tt_sceneseg.system.errors import InputError, ProbeError, UnsupportedError, WrongFile

__all__ = ["InputError", "ProbeError", "UnsupportedError", "WrongFile"]
