"""The public name of the fused squeeze-and-excitation kernel, which is in `tt/se/`."""

from tt_sceneseg.tt.se.kernel import SEKernel

__all__ = ["SEKernel"]
