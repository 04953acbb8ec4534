"""What a backend offers. Layers use its ops, and the harness uses the rest.

The types that its methods take and return can be imported from here too.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from tt_sceneseg.backends.captures import FUSED_OP, Capture
from tt_sceneseg.backends.parameters import EXACT, QUICKEST, Constant, Conv, Precision, Tiling
from tt_sceneseg.backends.traces import Trace
from tt_sceneseg.hardware.formats import Dtype, Layout, Memory, Place, Tensor

__all__ = [
    "EXACT",
    "FUSED_OP",
    "QUICKEST",
    "Backend",
    "Capture",
    "Constant",
    "Conv",
    "Fused",
    "Precision",
    "Tiling",
    "Trace",
]


class Fused(Protocol):
    """A fused kernel: one Tensix program, and the same formulation in torch."""

    def on_tensix(self, *tensors: Any, **options: Any) -> Tensor: ...
    def on_torch(self, *tensors: Any, **options: Any) -> Tensor: ...


class Backend(Protocol):
    """A place where tensors live, and the ops that run there.

    Feature maps are (1, 1, pixels, channels). An activation is `silu`, `sigmoid`, `gelu`, `relu` or `square`.
    """

    on_device: ClassVar[bool]

    @property
    def cores(self) -> int:
        """The number of cores in the whole grid."""

    # Tensors and their formats

    def upload(
        self,
        array: np.ndarray,
        dtype: Dtype = "float32",
        layout: Layout = "tile",
        padding: float = 0,
        memory: Place | None = None,
    ) -> Tensor:
        """Copy an array into a new tensor. The value `padding` fills what its last tiles have to spare."""

    def download(self, x: Tensor) -> np.ndarray:
        """Copy a tensor into a new array. numpy lacks the short float formats, so they come as float32."""

    def overwrite(self, x: Tensor, array: np.ndarray) -> None:
        """Put new values into a tensor, which stays where it is."""

    def dtype_of(self, x: Tensor) -> Dtype: ...

    def require(self, x: Tensor, dtype: Dtype, layout: Layout, what: str) -> None:
        """Raise ValueError for another format, which a program of our own would silently misread."""

    # For the harness

    def soil(self, size: int) -> None:
        """Leave NaN in the free memory that the next call, with an output of `size` bytes, is likely to get."""

    def soil_tensor(self, x: Tensor) -> None:
        """Fill a tensor with the pattern that `soil` leaves."""

    def memory_in_use(self) -> int:
        """Return the bytes that live tensors hold."""

    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> Trace:
        """Record so many calls in a row. With `clocked`, the trace also reads the device's clock, and can be timed."""

    def capture(self, call: Callable[[], Tensor]) -> Capture | None:
        """Return the programs that a call launches, or None on a backend that has no programs."""

    # Ops

    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "Backend":
        """Return this backend with its ops on one part of the grid, and their outputs in `memory`.

        `cores` is the part's index and the number of parts, or None for the whole grid.
        """

    def constant(self, constant: Constant) -> Tensor:
        """Return a constant's tensor, which is uploaded the first time."""

    def fused(self, kernel: Fused, *tensors: Tensor, **options: Any) -> Tensor:
        """Run the form of a fused kernel that suits this backend."""

    def cast(self, x: Tensor, dtype: Dtype) -> Tensor: ...
    def add(self, a: Tensor, b: Tensor, activation: str | None = None) -> Tensor: ...
    def subtract(self, a: Tensor, b: Tensor, dtype: Dtype) -> Tensor: ...
    def multiply(self, a: Tensor, b: Tensor) -> Tensor: ...
    def activate(self, x: Tensor, activation: str) -> Tensor: ...

    def linear(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        activation: str | None = None,
        fast: bool = False,
        precision: Precision = EXACT,
    ) -> Tensor:
        """Return `activation(x @ weight + bias)`.

        With `fast` its precision is QUICKEST, with a 16-bit accumulator and the quick form of the activation.
        """

    def conv2d(self, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor:
        """Convolve a feature map whose rows are the pixels of `batch` images of height and width `hw`."""

    def mean_of_rows(self, x: Tensor) -> Tensor:
        """Return one row, which is the mean of all rows."""

    def row_norm(self, x: Tensor, eps: float) -> Tensor:
        """Give each row a mean of 0 and a variance of 1."""

    def group_norm(
        self, x: Tensor, shape: tuple[int, ...], groups: int, scale: Constant, shift: Constant, eps: float
    ) -> Tensor:
        """Normalise groups of channels as torch does. `shape` is that of `x`, as (N, C, ...)."""

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor: ...
    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor: ...
    def relayout(self, x: Tensor, layout: Layout) -> Tensor: ...
    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...
    def slice(self, x: Tensor, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Tensor: ...

    def pad(self, x: Tensor, padding: Sequence[tuple[int, int]]) -> Tensor:
        """Add zeros. `padding` says for each axis how many go before and after."""

    def move(self, x: Tensor, memory: Memory) -> Tensor:
        """Return the tensor interleaved in DRAM or in L1. One that is already there is not copied."""
