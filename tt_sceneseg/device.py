"""Open and close a device from a script. The code is in `hardware/device.py`."""

from tt_sceneseg.hardware.device import close_device, open_device

__all__ = ["close_device", "open_device"]
