"""What a backend offers. Layers use the ops; the harness uses the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from tt_sceneseg.cost.work import Work
from tt_sceneseg.hardware.formats import Dtype, Fidelity, Layout, Memory, Place, Tensor

FUSED_OP = "GenericOp"  # in the name of a launch that is not one of ttnn's own


@dataclass(frozen=True)
class Precision:
    """Of one layer. Its products are always summed in float32."""

    weights: Dtype = "float32"
    activations: Dtype = "float32"  # of its output
    fidelity: Fidelity = "HiFi4"


EXACT, QUICKEST = Precision(), Precision("bfloat16", "bfloat16", "LoFi")


@dataclass(frozen=True)
class Tiling:
    """How a convolution lies on the grid. Its output stays sharded in L1, unless it is sliced."""

    by: Literal["height", "width", "block"]
    block_rows: int = 0  # of the output, that a core works on at a time; 0 for all of its own
    slices: int = 1  # bands of the image, which come from DRAM and go back there
    double_buffered: bool = True
    frees_input: bool = False  # once it has made its copy with the halo


@dataclass(eq=False)
class Constant:
    """An array that is uploaded when it is first used, and stays until `resident` is cleared."""

    array: np.ndarray
    dtype: Dtype = "float32"
    layout: Layout = "tile"
    fidelity: Fidelity | None = None  # for weights: they are rounded to what the matrix unit then keeps of them
    resident: dict[Any, Tensor] = field(default_factory=dict, repr=False)


@dataclass(eq=False)
class Conv:
    """A convolution's weights and settings. `resident` holds the weights as each backend has prepared them."""

    weight: np.ndarray  # (out, in / groups, height, width)
    bias: np.ndarray | None = None
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)  # top, bottom, left, right
    dilation: int = 1
    groups: int = 1
    activation: str | None = None
    precision: Precision = EXACT
    fast: bool = False  # a 16-bit accumulator, and the quick form of the activation
    tiling: Tiling | None = None  # without one, ttnn slices it to fit L1, and the output is interleaved
    output_layout: Layout = "tile"
    resident: dict[Any, Any] = field(default_factory=dict, repr=False)

    def output_hw(self, hw: tuple[int, int]) -> tuple[int, int]:
        height, width = (
            (hw[axis] + sum(self.padding[2 * axis : 2 * axis + 2]) - self.dilation * (size - 1) - 1)
            // self.stride[axis]
            + 1
            for axis, size in enumerate(self.weight.shape[2:])
        )
        return height, width


class Fused(Protocol):
    """A fused kernel: one Tensix program, and the same formulation in torch."""

    def on_tensix(self, *tensors: Any, **options: Any) -> Tensor: ...
    def on_torch(self, *tensors: Any, **options: Any) -> Tensor: ...


class Timing(NamedTuple):
    """Of one call."""

    ticks: float  # of the device's clock; for torch, nanoseconds
    host_ns: float  # from the host's request until it hears of the end


def ticks_of_work(stamps: Sequence[Sequence[int]]) -> int:
    """From three clocks as low and high words. The first interval is a stamp's own cost, and comes off the second."""
    first, second, last = (low % 2**32 + (high % 2**32 << 32) for low, high in stamps)
    return (last - second) - (second - first)


class Trace(Protocol):
    """Calls that were recorded once. A replay reads and writes the buffers that they did."""

    outputs: list[Tensor]

    def replay(self) -> None: ...
    def release(self) -> None: ...
    def time(self) -> Timing:
        """Replay, and say how long that took."""


@dataclass(frozen=True)
class Launch:
    """One program, as ttnn's graph capture saw it."""

    name: str
    memory: Memory  # of its output
    rows: frozenset[int]  # of the core grid, where it has circular buffers
    work: Work | None  # None for a custom program, of which the capture knows nothing


@dataclass(frozen=True)
class Call:
    """A call of a ttnn function that launched something."""

    op: str
    launches: list[Launch]


@dataclass(frozen=True)
class Capture:
    calls: list[Call]
    peak_l1_bytes: int  # on one core

    @property
    def launches(self) -> list[Launch]:
        return [launch for call in self.calls for launch in call.launches]

    def work(self, custom: Sequence[Work]) -> list[Work]:
        """Of every launch, given that of the custom ones in their order."""
        counted = iter(custom)
        return [launch.work or next(counted) for launch in self.launches]


class Backend(Protocol):
    """Feature maps are (1, 1, pixels, channels). Activations are `silu`, `sigmoid`, `gelu`, `relu` or `square`."""

    on_device: ClassVar[bool]

    @property
    def cores(self) -> int:
        """Of the whole grid."""

    def upload(
        self,
        array: np.ndarray,
        dtype: Dtype = "float32",
        layout: Layout = "tile",
        padding: float = 0,
        memory: Place | None = None,
    ) -> Tensor: ...
    def download(self, x: Tensor) -> np.ndarray: ...
    def overwrite(self, x: Tensor, array: np.ndarray) -> None: ...
    def dtype_of(self, x: Tensor) -> Dtype: ...
    def require(self, x: Tensor, dtype: Dtype, layout: Layout, what: str) -> None:
        """Raise ValueError for another format, which a program of our own would silently misread."""

    def soil(self, size: int) -> None:
        """Leave NaN in the free memory that the next call, with an output of `size` bytes, is likely to get."""

    def memory_in_use(self) -> int: ...
    def trace(self, call: Callable[[], Tensor], calls: int, clocked: bool = False) -> Trace:
        """With `clocked`, it also reads the device's clock, and can be timed."""

    def capture(self, call: Callable[[], Tensor]) -> Capture | None: ...
    def placed(self, cores: tuple[int, int] | None, memory: Memory) -> "Backend":
        """This backend with its ops on part `cores[0]` of `cores[1]` parts of the grid, and outputs in `memory`."""

    def constant(self, constant: Constant) -> Tensor: ...
    def fused(self, kernel: Fused, *tensors: Tensor, **options: Any) -> Tensor: ...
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
        """`x @ weight`. With `fast` it is QUICKEST, with a 16-bit accumulator and the quick form of the activation."""

    def conv2d(self, x: Tensor, conv: Conv, batch: int, hw: tuple[int, int]) -> Tensor: ...
    def mean_of_rows(self, x: Tensor) -> Tensor: ...
    def row_norm(self, x: Tensor, eps: float) -> Tensor: ...
    def group_norm(
        self, x: Tensor, shape: tuple[int, ...], groups: int, scale: Constant, shift: Constant, eps: float
    ) -> Tensor:
        """Over (N, C, ...) of the given shape, as torch defines it."""

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor: ...
    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor: ...
    def relayout(self, x: Tensor, layout: Layout) -> Tensor: ...
    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...
    def slice(self, x: Tensor, start: Sequence[int], stop: Sequence[int], step: Sequence[int]) -> Tensor: ...
    def pad(self, x: Tensor, padding: Sequence[tuple[int, int]]) -> Tensor: ...
    def move(self, x: Tensor, memory: Memory) -> Tensor: ...
