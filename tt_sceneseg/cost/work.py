"""What one program does. Stock ops are counted by the same rules from a graph capture and from published timings."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tt_sceneseg.hardware.tensix import PASSES, TILE

ITEM_BYTES = {"FLOAT32": 4, "UINT32": 4, "INT32": 4, "BFLOAT16": 2, "UINT16": 2, "UINT8": 1}
ITEM_BYTES_SHARED = {"BFLOAT8_B": 1088 / 1024, "BFLOAT4_B": 576 / 1024}  # with their shared exponents
CUSTOM = "custom"
KINDS = {
    "conv": "Conv2d|OptimizedConvNew",
    "matmul": "Matmul",
    "elementwise": "Binary|BinaryNg|Unary|UnaryNg|Ternary|Typecast|Reduce|FastReduceNC|LayerNorm",
    "halo": "Halo",
    "copy": "InterleavedToSharded|ShardedToInterleaved|Reshard|Move|Copy|Concat|Slice|FillPad|Pad",
    "slice": "PaddedSlice|SliceWrite",
    "tilize": "Tilize|TilizeWithValPadding|Untilize|UntilizeWithUnpadding",
    "permute": "Permute|Transpose",
    "reshape": "Reshape|ReshapeView",
}


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    dtype: str  # as ttnn spells it
    tiled: bool
    memory: str  # likewise, such as DRAM_INTERLEAVED or L1_HEIGHT_SHARDED

    @property
    def in_dram(self) -> bool:
        return "DRAM" in self.memory

    @property
    def padded(self) -> tuple[int, ...]:
        *outer, height, width = (1, 1, *self.shape)
        return (*outer, *(TILE * math.ceil(size / TILE) if self.tiled else size for size in (height, width)))

    @property
    def size(self) -> int:
        return math.prod(self.padded)

    @property
    def item_bytes(self) -> float:
        return (ITEM_BYTES | ITEM_BYTES_SHARED)[self.dtype]

    @property
    def pages(self) -> float:
        return self.size / (TILE * TILE if self.tiled else self.shape[-1])


@dataclass(frozen=True)
class Work:
    op: str
    kind: str | None  # of KINDS, or CUSTOM; None if no published timing is of its like
    cores: int
    macs: int  # multiply-adds of the matrix unit, with the zeros of padding
    phases: int  # of its fidelity
    dram_bytes: int
    bytes: int  # wherever they lie
    pages: float  # tiles, or the rows of a row-major tensor: each is a transfer
    useful_macs: int = 0
    fed_bytes: float = 0  # of the two matrices, what one core takes in
    output_tiles: float = 0


def stock_work(
    op: str, inputs: Sequence[Operand], outputs: Sequence[Operand], fidelity: str | None, cores: int
) -> Work:
    """Each tensor counts once, and one that is sliced by the size of the slice."""
    op = re.sub("(Device)?Operation$", "", op)
    kind = next((kind for kind, names in KINDS.items() if re.fullmatch(names, op)), None)
    touched = [(each, 1.0) for each in (*inputs, *outputs)]
    if op in ("Slice", "PaddedSlice", "SliceWrite") or op.endswith("Partial"):
        piece = min(inputs[0].size, outputs[0].size)
        touched = [(each, piece / each.size) for each in (inputs[0], outputs[0])]
    elif op == "FillPad":
        touched = [(inputs[0], 1 - math.prod(inputs[0].shape) / inputs[0].size)]
    work = Work(
        op,
        kind,
        cores,
        macs=0,
        phases=PASSES.get(fidelity or "", 1),
        dram_bytes=round(sum(share * each.size * each.item_bytes for each, share in touched if each.in_dram)),
        bytes=round(sum(share * each.size * each.item_bytes for each, share in touched)),
        pages=sum(share * each.pages for each, share in touched),
    )
    return _with_product(work, inputs[0], inputs[1], outputs[0]) if kind in ("conv", "matmul") else work


def _with_product(work: Work, x: Operand, weights: Operand, y: Operand) -> Work:
    """A convolution's prepared weights are a matrix of taps by channels, zeros and all."""
    rows, (depth, columns) = TILE * math.ceil(y.size / y.padded[-1] / TILE), weights.padded[-2:]
    left, right = rows * depth * x.item_bytes, depth * columns * weights.item_bytes
    by_split = {
        "HEIGHT": left / work.cores + right,
        "WIDTH": left + right / work.cores,
        "BLOCK": (left + right) / math.sqrt(work.cores),
    }
    return replace(
        work,
        macs=rows * depth * columns,
        useful_macs=math.prod(y.shape) * x.shape[-1],
        fed_bytes=next((fed for split, fed in by_split.items() if split in y.memory), min(by_split.values())),
        output_tiles=y.size / TILE**2,
    )
