"""The SE kernel's weights and biases in the order that its program reads them: one DRAM page for each core."""

import math

import numpy as np

from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.tt.layers import Linear, bf16_terms

CHUNK = 16  # hidden units in a weight tile
MAX_HIDDEN, MAX_CORES = 64, 10  # two vectors of hidden units; more cores only lengthen the swap of partials
MAX_TILES = 6  # destination tiles that a layer may fill
# The column of a tile's first row that each lane of a dense vector holds; see kernels/vectors.h.
LANE_COLUMNS = np.arange(TILE).reshape(2, 8, 2).transpose(0, 2, 1).ravel()


def _padded(values: np.ndarray, *shape: int) -> np.ndarray:
    return np.pad(values, [(0, size - now) for now, size in zip(values.shape, shape, strict=True)])


def _vector_words(vectors: np.ndarray) -> np.ndarray:
    """(cores, n, 32) lanes as they lie in L1, where two vectors take turns word by word."""
    cores, count, _ = vectors.shape
    pairs = _padded(vectors, cores, count + count % 2, TILE).reshape(cores, -1, 2, TILE)
    return np.ascontiguousarray(pairs.swapaxes(2, 3), np.float32).reshape(cores, -1).view(np.uint32)


def _tile_words(matrices: np.ndarray) -> np.ndarray:
    """(cores, K, N) bf16 values as tiles, row by row, each of four 16 x 16 faces."""
    cores, depth, width = matrices.shape
    faces = matrices.reshape(cores, depth // TILE, 2, 16, width // TILE, 2, 16).transpose(0, 1, 4, 2, 5, 3, 6)
    return (faces.reshape(cores, -1).view(np.uint32) >> 16).astype(np.uint16, order="C").view(np.uint32)


class SePages:
    def __init__(self, fc1: Linear, fc2: Linear, exact: bool) -> None:
        self.hidden, self.channels = fc1.weight.shape
        all_tiles, groups = math.ceil(self.channels / TILE), math.ceil(self.hidden / 8)
        room = min(MAX_TILES, MAX_TILES * 4 // groups) if exact else MAX_TILES
        # Up to three tiles, one core is as fast. Beyond that, each core gets as few as will divide evenly.
        shares = [all_tiles] if all_tiles <= 3 else range(math.ceil(all_tiles / MAX_CORES), room + 1)
        self.tiles = next((count for count in shares if all_tiles % count == 0), 0)
        if self.hidden > MAX_HIDDEN or not self.tiles:
            raise ValueError(
                f"SEKernel cannot run C={self.channels}, S={self.hidden}: S may be at most {MAX_HIDDEN}, and the"
                f" {all_tiles} tiles of C must divide evenly among at most {MAX_CORES} cores, up to {room} each"
            )
        self.cores = all_tiles // self.tiles
        width = all_tiles * TILE
        w1, w2 = (_padded(weight, MAX_HIDDEN, width) for weight in (fc1.weight, fc2.weight.T))
        if exact:
            layers = [self._diagonals(weight[: 8 * groups]) for weight in (w1, w2)]
        else:
            self.fc1, self.fc2 = self._both_terms(w1).T, self._both_terms(w2)
            by_core = (np.split(self.fc1, self.cores), np.split(self.fc2, self.cores, axis=1))
            layers = [_tile_words(np.stack(matrices)) for matrices in by_core]
        b1 = _padded(fc1.bias, MAX_HIDDEN).reshape(2, TILE)[:, slice(None) if exact else LANE_COLUMNS]
        b2 = _padded(fc2.bias, width).reshape(self.cores, self.tiles, TILE)[..., LANE_COLUMNS]
        biases = _vector_words(np.concatenate([np.broadcast_to(b1, (self.cores, 2, TILE)), b2], axis=1))
        self.words = np.concatenate([*layers, biases], axis=1)
        self.layer_bytes, self.bias_bytes = layers[0][0].nbytes, biases[0].nbytes
        self.layer_tiles = math.ceil(self.layer_bytes / (4096 if exact else 2048))

    def _both_terms(self, weight: np.ndarray) -> np.ndarray:
        """For each chunk of hidden units, the rows of their high term and then those of their low term."""
        chunks = weight.reshape(-1, CHUNK, weight.shape[1])[: math.ceil(self.hidden / CHUNK)]
        return np.concatenate(bf16_terms(chunks, 2), axis=1).reshape(-1, weight.shape[1])

    def _diagonals(self, weight: np.ndarray) -> np.ndarray:
        """After r rotations, lane j of a row meets hidden unit j - r of the group."""
        core, group, rotation, tile, lane = np.indices((self.cores, len(weight) // 8, 8, self.tiles, TILE), sparse=True)
        vectors = weight[8 * group + (lane - rotation) % 8, (core * self.tiles + tile) * TILE + LANE_COLUMNS[lane]]
        return _vector_words(vectors.reshape(self.cores, -1, TILE))
