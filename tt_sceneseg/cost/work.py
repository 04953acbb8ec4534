"""Counts what one program does.

A stock op is counted from its tensors and its activation, by the same rules for a capture and for published timings.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tt_sceneseg.cost import activations
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.hardware.tensix import PASSES

ITEM_BYTES = {
    "FLOAT32": 4,
    "UINT32": 4,
    "INT32": 4,
    "BFLOAT16": 2,
    "UINT16": 2,
    "UINT8": 1,
    # These two are a tile's bytes over its values, since each 16 values have one exponent in common.
    "BFLOAT8_B": 1088 / 1024,
    "BFLOAT4_B": 576 / 1024,
}
# ttnn's ops by their kind. The estimate has one set of weights for each kind.
KINDS = {
    "conv": ("Conv2d", "OptimizedConvNew"),
    "matmul": ("Matmul", "MinimalMatmulOp"),
    "elementwise": (
        "Binary",
        "BinaryNg",
        "Unary",
        "UnaryNg",
        "Ternary",
        "Typecast",
        "Reduce",
        "FastReduceNC",
        "LayerNorm",
    ),
    "halo": ("Halo",),
    "copy": (
        "InterleavedToSharded",
        "ShardedToInterleaved",
        "Reshard",
        "Move",
        "Copy",
        "Concat",
        "Slice",
        "FillPad",
        "Pad",
        "Embeddings",
    ),
    "slice": ("PaddedSlice", "SliceWrite"),
    "tilize": ("Tilize", "TilizeWithValPadding", "Untilize", "UntilizeWithUnpadding"),
    "permute": ("Permute", "Transpose"),
    "reshape": ("Reshape", "ReshapeView"),
}
KIND_OF_OP = {op: kind for kind, ops in KINDS.items() for op in ops}
PRODUCT_KINDS = ("conv", "matmul")
CUSTOM = "custom"  # the kind of a launch of ttnn.generic_op
SLICING_OPS = ("Slice", "PaddedSlice", "SliceWrite")
UNARY_OPS = ("Unary", "UnaryNg")
FLOAT32_REGISTERS = re.compile(r"fp32_dest_acc_en\W+(\w+)")


@dataclass(frozen=True)
class Operand:
    """A tensor that a stock op reads or writes."""

    shape: tuple[int, ...]
    dtype: str  # as ttnn spells it
    tiled: bool
    memory: str  # as ttnn spells it, such as DRAM_INTERLEAVED or L1_HEIGHT_SHARDED

    @property
    def in_dram(self) -> bool:
        return "DRAM" in self.memory

    @property
    def padded(self) -> tuple[int, ...]:
        """The shape as it is stored: with at least two axes, and in whole tiles if it is tiled."""
        *outer, height, width = (1, 1, *self.shape)
        if self.tiled:
            return (*outer, _in_whole_tiles(height), _in_whole_tiles(width))
        return (*outer, height, width)

    @property
    def size(self) -> int:
        """The number of stored values, padding included."""
        return math.prod(self.padded)

    @property
    def rows(self) -> int:
        """The number of stored rows, padding included."""
        return math.prod(self.padded[:-1])

    @property
    def item_bytes(self) -> float:
        return ITEM_BYTES[self.dtype]

    @property
    def pages(self) -> float:
        """The number of its tiles, or of its rows if it is not tiled."""
        page_size = TILE * TILE if self.tiled else self.shape[-1]
        return self.size / page_size


class Estimate(NamedTuple):
    """How long one program will probably take, and what most of that time goes to."""

    ns: float
    bound: str  # compute, vector, dram, transfers or launch


@dataclass(frozen=True)
class Work:
    """What one program does."""

    op: str
    kind: str | None  # a key of KINDS, or CUSTOM; None if no published timing is of its like
    cores: int
    macs: int  # multiply-adds of the matrix unit, with the zeros of padding
    passes: int  # of its fidelity
    dram_bytes: int
    bytes: int  # all that it moves, wherever they lie
    pages: float  # tiles, or the rows of a row-major tensor: each is a transfer
    # Only a stock convolution or matmul has these.
    useful_macs: int = 0  # without the zeros
    fed_bytes: float = 0  # what one core takes in of the two matrices
    output_tiles: float = 0
    # These two are totals over all its cores.
    vector_cycles: int = 0  # for which the vector unit is busy
    transfers: int = 0  # requests to the NoC; of a stock op, its pages
    modelled: Estimate | None = None  # the time of a custom launch's kernels, by the cycle model


class Touched(NamedTuple):
    """The part of a tensor that an op reads or writes."""

    operand: Operand
    fraction: float

    @property
    def bytes(self) -> float:
        return self.fraction * self.operand.size * self.operand.item_bytes

    @property
    def pages(self) -> float:
        return self.fraction * self.operand.pages


def stock_work(
    op: str,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    fidelity: str | None,
    cores: int,
    attributes: str = "",
    functions: Sequence[str] = (),
) -> Work:
    """Count the work of one of ttnn's own programs.

    Each tensor counts once, so the bytes are a lower bound: an op that reads a tensor twice moves more.
    `attributes` is the text that ttnn prints of them. `functions` are the op's activations, if that does not name them.
    """
    op = short_name(op)
    touched = _touched(op, inputs, outputs)
    pages = sum(part.pages for part in touched)
    work = Work(
        op=op,
        kind=KIND_OF_OP.get(op),
        cores=cores,
        macs=0,
        passes=PASSES.get(fidelity or "", 1),
        dram_bytes=round(sum(part.bytes for part in touched if part.operand.in_dram)),
        bytes=round(sum(part.bytes for part in touched)),
        pages=pages,
        vector_cycles=_vector_cycles(op, outputs, attributes, activations.printed_in(attributes) or functions),
        transfers=round(pages),
    )
    if work.kind in PRODUCT_KINDS:
        return _with_product(work, x=inputs[0], weights=inputs[1], y=outputs[0])
    return work


def short_name(op: str) -> str:
    """Return the name of one of ttnn's programs as KINDS has it."""
    return re.sub("(Device)?Operation$", "", op)


def _vector_cycles(op: str, outputs: Sequence[Operand], attributes: str, functions: Sequence[str]) -> int:
    """Return the cycles that it takes to apply these functions to each tile of the output."""
    is_left_to_the_packer = op not in UNARY_OPS and set(functions) == {"RELU"}
    if not functions or is_left_to_the_packer:
        return 0
    output = outputs[0]
    setting = FLOAT32_REGISTERS.search(attributes)
    in_float32 = setting[1] in ("1", "true") if setting else output.dtype == "FLOAT32"
    return math.ceil(output.size / TILE**2) * activations.tile_cycles(functions, in_float32)


def _touched(op: str, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> list[Touched]:
    """Return how much of each tensor an op touches. That is all of it, but for a slice, padding or a lookup."""
    if op == "Embeddings":  # reads one row of the table for each row that it writes
        indices, table = inputs[:2]
        rows_read = Touched(table, math.prod(outputs[0].shape) / table.size)
        return [Touched(indices, 1.0), rows_read, Touched(outputs[0], 1.0)]
    if op == "Gather":  # picks along the last axis, and reads the whole of each row in which it picks
        table, indices = inputs[:2]
        rows_read = Touched(table, min(indices.rows / table.rows, 1.0))
        return [rows_read, Touched(indices, 1.0), Touched(outputs[0], 1.0)]
    if op in SLICING_OPS or op.endswith("Partial"):
        ends = (inputs[0], outputs[0])
        slice_size = min(operand.size for operand in ends)
        return [Touched(operand, slice_size / operand.size) for operand in ends]
    if op == "FillPad":
        tensor = inputs[0]
        padding_fraction = 1 - math.prod(tensor.shape) / tensor.size
        return [Touched(tensor, padding_fraction)]
    return [Touched(operand, 1.0) for operand in (*inputs, *outputs)]


def _with_product(work: Work, x: Operand, weights: Operand, y: Operand) -> Work:
    """Add the counts of the product `y = x @ weights`.

    That serves a convolution too: its prepared weights are a matrix of taps by channels, zeros and all.
    """
    rows = _in_whole_tiles(y.rows)
    depth, columns = weights.padded[-2:]
    left_bytes = rows * depth * x.item_bytes
    right_bytes = depth * columns * weights.item_bytes
    return replace(
        work,
        macs=rows * depth * columns,
        useful_macs=math.prod(y.shape) * x.shape[-1],
        fed_bytes=_fed_bytes(left_bytes, right_bytes, work.cores, y.memory),
        output_tiles=y.size / TILE**2,
    )


def _fed_bytes(left_bytes: float, right_bytes: float, cores: int, output_memory: str) -> float:
    """Return what one core takes in of the two matrices, which depends on how the output is split among the cores."""
    by_split = {
        "HEIGHT": left_bytes / cores + right_bytes,
        "WIDTH": left_bytes + right_bytes / cores,
        "BLOCK": (left_bytes + right_bytes) / math.sqrt(cores),
    }
    for split, fed_bytes in by_split.items():
        if split in output_memory:
            return fed_bytes
    return min(by_split.values())  # an interleaved output does not show the split, so the best one is assumed


def _in_whole_tiles(size: float) -> int:
    return TILE * math.ceil(size / TILE)
