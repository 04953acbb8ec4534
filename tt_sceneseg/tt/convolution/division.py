"""Chooses how a convolution is divided among the cores. convolution_layout.h says what the words mean."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tt_sceneseg.backends.base import Precision
from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.program.instrument.events import Operation
from tt_sceneseg.tt.common.programs import FACE, fewest_parts

DESTINATION_TILES = 4  # of float32, in one half of the registers
BF16_TILE = TILE_BYTES["bfloat16"]
# What the cycle model counts in this kernel's own loops.
CYCLES_A_TRANSFER = 45
CYCLES_A_PRODUCT_CALL = 70

# A core's L1 holds the buffers, and its share of the input and the output. As much again may lie unused between those.
L1_BYTES = 1250 * 1024
LEAST_BUFFER_BYTES = 330 * 1024  # for which the frame always leaves room


@dataclass(frozen=True)
class Shape:
    """What a convolution's time and memory depend on."""

    hw: tuple[int, int]  # of the input
    size: int  # of the window
    map_pairs: int
    skip_pairs: int
    column_tiles: int  # of all teams together
    precision: Precision

    def buffer_limit(self, cores: int) -> float:
        map_bytes = math.prod(self.hw) * (self.map_pairs + self.column_tiles) * BF16_TILE / TILE
        return max(L1_BYTES - 2 * map_bytes / cores, LEAST_BUFFER_BYTES)


@dataclass(frozen=True)
class Division:
    """One way to divide a convolution."""

    shape: Shape
    teams: int
    block_height: int
    block_width: int
    most_members: int

    @property
    def column_tiles(self) -> int:
        return self.shape.column_tiles // self.teams

    @property
    def patches(self) -> int:
        height, width = self.shape.hw
        size = self.shape.size
        growth = 3 - size  # of the grid, over the input
        return math.ceil((width + growth) / (FACE + 1 - size)) * math.ceil((height + growth) / (2 * self.block_height))

    @property
    def members(self) -> int:
        return fewest_parts(self.patches, self.most_members)

    @property
    def weight_tiles(self) -> int:
        return self.column_tiles * self.shape.size**2 * self.shape.map_pairs

    @property
    def more_weight_tiles(self) -> int:
        return self.column_tiles * (self.shape.size**2 * self.shape.skip_pairs + 1)

    @property
    def gathered_rows(self) -> int:
        """The rows of two faces that one patch takes in L1. Two patches take as many tiles."""
        input_rows = 2 * self.block_height + self.shape.size - 1
        return (self.shape.map_pairs + self.shape.skip_pairs) * input_rows + 2 * self.block_height

    @property
    def weight_bytes(self) -> int:
        return self.weight_tiles * TILE_BYTES[self.shape.precision.weights] + self.more_weight_tiles * BF16_TILE

    @property
    def buffer_bytes(self) -> int:
        return self.weight_bytes + (self.gathered_rows + 2 * DESTINATION_TILES) * BF16_TILE

    @property
    def cycles(self) -> float:
        """The time of the slowest core, roughly: it gathers a patch while it multiplies the one before."""
        product = Operation.MATRIX_PRODUCT
        of_a_tile = PASSES[self.shape.precision.fidelity] * costs.CYCLES_OF_A_PASS[product]
        of_a_tile += costs.CYCLES_BESIDES_PASSES[product]
        of_a_block = max(of_a_tile * self.block_height * self.block_width, CYCLES_A_PRODUCT_CALL)
        multiplying = (self.weight_tiles + self.more_weight_tiles) / self.block_width * of_a_block
        gathering = 2 * self.gathered_rows * CYCLES_A_TRANSFER
        fetching = self.weight_bytes / costs.PORT_BYTES_PER_CYCLE + 3 * self.members * CYCLES_A_TRANSFER
        further_patches = math.ceil(self.patches / self.members) - 1
        return max(fetching, gathering) + further_patches * max(multiplying, gathering) + multiplying


def quickest_division(shape: Shape, cores: int) -> Division:
    """Return the quickest division that fits L1."""
    fitting = [division for division in _divisions(shape, cores) if division.buffer_bytes <= shape.buffer_limit(cores)]
    if not fitting:
        raise ValueError(f"ConvolutionKernel has no room on {cores} cores for the weights of {shape}")
    return min(fitting, key=lambda division: division.cycles)


def _divisions(shape: Shape, cores: int) -> Iterator[Division]:
    for teams in range(1, min(shape.column_tiles, cores) + 1):
        for width in range(1, DESTINATION_TILES + 1):
            if shape.column_tiles % (teams * width) == 0:
                for height in range(1, DESTINATION_TILES // width + 1):
                    yield Division(shape, teams, height, width, most_members=cores // teams)
