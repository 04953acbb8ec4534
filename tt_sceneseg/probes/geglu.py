"""Checks the rewrite that turns GEGLU into one Tensix program of our own."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr
from torch import fx

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.geglu import geglu
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.probes import Case, Context, Edge, Input, Size, variant
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase

LIMIT = {"cpu": 1e-5, "device": 1e-4}  # of the absolute error
INPUT_BOUND = 4  # GELU is all but linear, or all but 0, beyond this
TANH_CUBIC = 0.044715  # the coefficient in the usual approximation of GELU
MOST_DRAWN_TILES = 280  # of the output, so that some cores have three


def cases(context: Context) -> Iterator[Case]:
    yield Geglu(context, (2, 7, 128))


def scan(context: Context, size: Size) -> Case:
    """Draw any batch of rows whose halves are whole tiles."""
    rows = size("rows", 1, 140 * TILE)
    tile_columns = MOST_DRAWN_TILES // math.ceil(rows / TILE)
    half_width = size("half_width", TILE, min(140, tile_columns) * TILE, multiple=TILE)
    batch = size("batch", 1, min(3, tile_columns // (half_width // TILE)))
    return DrawnGeglu(context, (batch, rows, 2 * half_width))


class Geglu(RewriteCase):
    """The first half of each row, the value, times GELU of its second half, the gate."""

    stock = variant(max_abs_err=LIMIT)(RewriteCase.original)
    kernel = variant(max_abs_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        self.context = context
        self.shapes = [shape]
        self.id = "x".join(map(str, shape))
        self.counts = {"fused": 1, "slice": 0, "activate": 0, "multiply": 0}

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.uniform(-INPUT_BOUND, INPUT_BOUND, self.shapes[0]))]

    def edges(self, arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
        """Square each edge's gain, because both factors grow with the input."""
        return {name: edge._replace(gain=edge.gain**2) for name, edge in super().edges(arrays).items()}

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        *outer_sizes, width = self.shapes[0]
        origin = [0] * len(outer_sizes)
        strides = [1] * len(self.shapes[0])
        half = width // 2
        value = ops.slice(x, [*origin, 0], [*outer_sizes, half], strides)
        gate = ops.slice(x, [*origin, half], [*outer_sizes, 2 * half], strides)
        return ops.multiply(value, ops.activate(gate, "gelu"))

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        return geglu(original)

    def reference(self, x: np.ndarray) -> np.ndarray:
        value, gate = np.split(x.astype(np.float64), 2, -1)
        return value * gate * ndtr(gate)

    def checks(self, trial: Trial) -> Verdicts:
        """Also check that the output is nearer to the true GELU than to its approximation by tanh."""
        yield from super().checks(trial)
        value, gate = np.split(trial.arrays[0].astype(np.float64), 2, -1)
        tanh = np.tanh(np.sqrt(2 / np.pi) * (gate + TANH_CUBIC * gate**3))
        approximation = value * gate / 2 * (1 + tanh)
        from_approximation = np.linalg.norm(trial.output - approximation)
        from_reference = np.linalg.norm(trial.output - trial.reference)
        problem = "the output is nearer to the tanh approximation than to GELU"
        yield "exact_gelu", problem if from_approximation < from_reference else None


class DrawnGeglu(Geglu):
    """A drawn shape. Nothing runs the original graph, whose programs would be compiled for each."""

    kernel = variant(max_abs_err=LIMIT, programs=1)(RewriteCase.rewritten)

    def checks(self, trial: Trial) -> Verdicts:
        yield "structure", self.structure_problem(self.ops_run(trial, "kernel"))

    def columns(self, trial: Trial) -> dict[str, Any]:
        return {}
