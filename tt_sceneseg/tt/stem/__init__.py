"""The fused stem kernel."""

from tt_sceneseg.tt.stem.kernel import StemKernel

__all__ = ["StemKernel"]
