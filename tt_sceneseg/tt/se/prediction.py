"""Predicts on the host what the two-term SE program computes, with the matrix unit's own arithmetic."""

import numpy as np
from scipy.special import expit

from tt_sceneseg.hardware import tensix
from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.tt.common.terms import bf16_terms
from tt_sceneseg.tt.se.pages import CHUNK, SePages

SILU_ULPS = 2  # how far the vector unit's SiLU may be from the rounded true value
NUDGES = [ulps for ulps in range(-SILU_ULPS, SILU_ULPS + 1) if ulps != 0]


def predict(pages: SePages, b1: np.ndarray, b2: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the program's output for the row `x`, and a bound on what rounding the hidden units can add to it.

    The device's SiLU may differ from ours in its last bits, and that can tip the rounding of a term. The bound is the
    sum, over the hidden units, of the largest change that SILU_ULPS either way makes to each output.
    """
    hidden = _hidden_units(pages, b1, x)
    # The first row changes nothing. Each of the others moves one hidden unit by one of the nudges.
    no_change = np.zeros((1, pages.hidden))
    changes = np.concatenate([no_change, *(np.diag(ulps * np.spacing(hidden)) for ulps in NUDGES)])
    outputs = _outputs(pages, b2, hidden + changes)

    output = outputs[0]
    deviations = np.abs(outputs[1:] - output).reshape(len(NUDGES), pages.hidden, -1)
    slack = deviations.max(axis=0).sum(axis=0)
    return output.reshape(x.shape), slack.reshape(x.shape)


def _hidden_units(pages: SePages, bias: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return fc1 with its SiLU, summed core by core as the program does."""
    row = np.zeros(pages.cores * pages.tiles * TILE, np.float32)
    row[: pages.channels] = x.ravel()
    terms_by_core = np.split(np.stack(bf16_terms(row, 2)), pages.cores, axis=1)
    weights_by_core = np.split(pages.fc1, pages.cores)

    total = np.zeros(pages.chunks * CHUNK, np.float32)
    for terms, weights in zip(terms_by_core, weights_by_core, strict=True):
        # The axes are: the activation's term, the chunk, the weight's term, and the unit.
        of_high, of_low = tensix.matmul(terms, weights).reshape(2, pages.chunks, 2, CHUNK)
        total += (of_high[:, 0] + of_high[:, 1] + of_low[:, 0]).ravel()
    sums = (total[: pages.hidden] + bias).astype(np.float64)
    return (sums * expit(sums)).astype(np.float32)


def _outputs(pages: SePages, bias: np.ndarray, hidden_rows: np.ndarray) -> np.ndarray:
    """Return fc2 with its sigmoid, for each row of hidden units."""
    rows = len(hidden_rows)
    padded = np.pad(hidden_rows, ((0, 0), (0, -pages.hidden % CHUNK)))
    high, low = bf16_terms(padded.reshape(rows, pages.chunks, CHUNK), 2)
    weights = pages.fc2[:, : pages.channels]
    # A chunk's weights are stacked as [high; low]. The high term meets both, and the low term only the first.
    of_high = _multiply_distinct(np.concatenate([high, high], axis=2).reshape(rows, -1), weights)
    of_low = _multiply_distinct(np.concatenate([low, np.zeros_like(low)], axis=2).reshape(rows, -1), weights)
    return expit((of_high + of_low + bias).astype(np.float64))


def _multiply_distinct(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `tensix.matmul(rows, weights)`. Few nudges change a term, so equal rows are multiplied only once."""
    distinct_rows, index_of_row = np.unique(rows, axis=0, return_inverse=True)
    return tensix.matmul(distinct_rows, weights)[index_of_row]
