"""The matrix unit's arithmetic on the host. The code is in `hardware/tensix.py`."""

from tt_sceneseg.hardware.tensix import matmul

__all__ = ["matmul"]
