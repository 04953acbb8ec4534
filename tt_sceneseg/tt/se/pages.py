"""Lays out the SE kernel's weights and biases in the order in which its program reads them: a DRAM page for each core.

se_layout.h says how the cores divide the row, and common/vectors.h what a vector is.
"""

import math

import numpy as np

from tt_sceneseg.hardware.formats import TILE, TILE_BYTES, Dtype
from tt_sceneseg.tt.common.programs import FACE, VECTOR_ROWS, round_up
from tt_sceneseg.tt.common.terms import bf16_terms
from tt_sceneseg.tt.stock.linear import Linear

ROW_LANES = 8
LANES = VECTOR_ROWS * ROW_LANES  # of a vector
TILE_VECTORS = TILE * TILE // LANES
CHUNK = 16  # the hidden units in a weight tile of the two-term form
GROUP = ROW_LANES  # the hidden units that the exact form rotates together

HIDDEN_VECTORS = 2
MAX_HIDDEN = HIDDEN_VECTORS * LANES
MAX_CORES = 10  # more cores would only lengthen the swap of the partials
MAX_TILES = 6  # the destination tiles that a layer may fill
ONE_CORE_TILES = 3  # up to this many tiles of the row, one core is as fast as several

# The column of a tile's first row that each lane of a dense vector holds: the left face's even columns, its odd ones,
# and then the same for the right face.
LANE_COLUMNS = np.arange(TILE).reshape(2, ROW_LANES, 2).transpose(0, 2, 1).ravel()


class SePages:
    """Divides the row among the cores, and holds their pages in `words`. A page is fc1, fc2, and then the biases.

    In the two-term form, `fc1` and `fc2` are the matrices that the matrix unit multiplies by.
    """

    def __init__(self, fc1: Linear, fc2: Linear, exact: bool) -> None:
        self.hidden, self.channels = fc1.weight.shape
        self.chunks = math.ceil(self.hidden / CHUNK)
        self.weight_dtype: Dtype = "float32" if exact else "bfloat16"
        self._groups = math.ceil(self.hidden / GROUP)
        row_tiles = math.ceil(self.channels / TILE)
        self.tiles = self._tiles_per_core(row_tiles, exact)
        self.cores = row_tiles // self.tiles

        # Both have a row for each hidden unit, and a column for each channel.
        w1 = _padded(fc1.weight, MAX_HIDDEN, row_tiles * TILE)
        w2 = _padded(fc2.weight.T, MAX_HIDDEN, row_tiles * TILE)
        if exact:
            fc1_words = self._diagonals(w1)
            fc2_words = self._diagonals(w2)
        else:
            self.fc1 = self._both_terms(w1).T
            self.fc2 = self._both_terms(w2)
            fc1_words = _tile_words(np.stack(np.split(self.fc1, self.cores, axis=0)))
            fc2_words = _tile_words(np.stack(np.split(self.fc2, self.cores, axis=1)))
        bias_words = self._bias_words(fc1.bias, fc2.bias, exact)

        self.words = np.concatenate([fc1_words, fc2_words, bias_words], axis=1)
        self.layer_bytes = fc1_words[0].nbytes
        self.layer_tiles = math.ceil(self.layer_bytes / TILE_BYTES[self.weight_dtype])
        self.bias_bytes = bias_words[0].nbytes

    def _tiles_per_core(self, row_tiles: int, exact: bool) -> int:
        """Return how many tiles of the row each core owns: all of a short row, and else as few as divide it evenly."""
        most = most_tiles(self.hidden, exact)
        if row_tiles <= ONE_CORE_TILES:
            counts = [row_tiles]
        else:
            fewest = math.ceil(row_tiles / MAX_CORES)
            counts = [count for count in range(fewest, most + 1) if row_tiles % count == 0]
        if self.hidden > MAX_HIDDEN or not counts:
            raise ValueError(
                f"SEKernel cannot run C={self.channels}, S={self.hidden}: S may be at most {MAX_HIDDEN}, and the"
                f" {row_tiles} tiles of C must divide evenly among at most {MAX_CORES} cores, up to {most} each"
            )
        return counts[0]

    def _both_terms(self, weight: np.ndarray) -> np.ndarray:
        """Return, for each chunk of hidden units, the rows of their high term and then those of their low term."""
        columns = weight.shape[1]
        chunks = weight.reshape(-1, CHUNK, columns)[: self.chunks]
        return np.concatenate(bf16_terms(chunks, 2), axis=1).reshape(-1, columns)

    def _diagonals(self, weight: np.ndarray) -> np.ndarray:
        """Return each core's words of a layer for the exact form: a vector for each group, rotation and tile.

        After r rotations, lane j of a row meets hidden unit j - r of the group.
        """
        shape = (self.cores, self._groups, ROW_LANES, self.tiles, LANES)
        core, group, rotation, tile, lane = np.indices(shape, sparse=True)
        unit = GROUP * group + (lane - rotation) % GROUP
        channel = (core * self.tiles + tile) * TILE + LANE_COLUMNS[lane]
        return _vector_words(weight[unit, channel].reshape(self.cores, -1, LANES))

    def _bias_words(self, b1: np.ndarray, b2: np.ndarray, exact: bool) -> np.ndarray:
        """Return each core's words of the biases: all of fc1's as dense vectors, and fc2's for the core's own tiles."""
        hidden_vectors = _padded(b1, MAX_HIDDEN).reshape(HIDDEN_VECTORS, LANES)
        if not exact:  # there, the hidden units come out of tiles. The exact form keeps them in their own order
            hidden_vectors = hidden_vectors[:, LANE_COLUMNS]
        on_every_core = np.broadcast_to(hidden_vectors, (self.cores, HIDDEN_VECTORS, LANES))

        output_tiles = _padded(b2, self.cores * self.tiles * TILE).reshape(self.cores, self.tiles, TILE)
        return _vector_words(np.concatenate([on_every_core, output_tiles[..., LANE_COLUMNS]], axis=1))


def most_tiles(hidden: int, exact: bool) -> int:
    """Return how many tiles of the row a core can own."""
    if not exact:
        return MAX_TILES
    # Each tile of the row needs a vector of weights for each rotation of each group.
    groups = math.ceil(hidden / GROUP)
    return min(MAX_TILES, MAX_TILES * TILE_VECTORS // (groups * ROW_LANES))


def _padded(values: np.ndarray, *shape: int) -> np.ndarray:
    """Return an array with zeros added at the end of each axis, up to this shape."""
    return np.pad(values, [(0, wanted - size) for size, wanted in zip(values.shape, shape, strict=True)])


def _vector_words(vectors: np.ndarray) -> np.ndarray:
    """Turn (cores, vectors, lanes) into each core's words as they lie in L1, where two vectors alternate by word."""
    cores, count, _ = vectors.shape
    pairs = _padded(vectors, cores, round_up(count, 2), LANES).reshape(cores, -1, 2, LANES)
    alternating = np.ascontiguousarray(pairs.swapaxes(2, 3), np.float32)
    return alternating.reshape(cores, -1).view(np.uint32)


def _tile_words(matrices: np.ndarray) -> np.ndarray:
    """Turn (cores, K, N) bf16 values into each core's words: its tiles row by row, each of four faces."""
    cores, depth, width = matrices.shape
    # Each of the matrix's axes is cut into tiles, faces and values. Then the tiles go first, and the values last.
    cut_up = matrices.reshape(cores, depth // TILE, 2, FACE, width // TILE, 2, FACE)
    in_order = cut_up.transpose(0, 1, 4, 2, 5, 3, 6).reshape(cores, -1)
    bf16_bits = in_order.view(np.uint32) >> 16
    return bf16_bits.astype(np.uint16, order="C").view(np.uint32)
