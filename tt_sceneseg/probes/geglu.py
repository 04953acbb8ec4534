"""GEGLU as one Tensix program of our own."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.geglu import geglu
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.probes import Case, Context, Edge, Input, variant
from tt_sceneseg.probes.rewriting import TWICE_ON_A_DEVICE, RewriteCase

LIMIT = {"cpu": 1e-5, "device": 1e-4}


def cases(context: Context) -> Iterator[Case]:
    yield Geglu(context, (2, 7, 128))


class Geglu(RewriteCase):
    rewrite = staticmethod(geglu)  # type: ignore[assignment]
    stock = variant(max_abs_err=LIMIT)(RewriteCase.original)
    kernel = variant(max_abs_err=LIMIT, times_stock=TWICE_ON_A_DEVICE)(RewriteCase.rewritten)

    def __init__(self, context: Context, shape: tuple[int, ...]) -> None:
        self.context, self.shapes, self.id = context, [shape], "x".join(map(str, shape))
        self.counts = {"fused": 1, "slice": 0, "activate": 0, "multiply": 0}

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.uniform(-4, 4, self.shapes[0]))]

    def edges(self, arrays: Sequence[np.ndarray]) -> dict[str, Edge]:
        """Both factors grow with the input."""
        return {name: edge._replace(gain=edge.gain**2) for name, edge in super().edges(arrays).items()}

    def forward(self, ops: Backend, x: Tensor) -> Tensor:
        *others, width = self.shapes[0]
        origin, step = [0] * len(others), [1] * (len(others) + 1)
        value, gate = (ops.slice(x, [*origin, at], [*others, at + width // 2], step) for at in (0, width // 2))
        return ops.multiply(value, ops.activate(gate, "gelu"))

    def reference(self, x: np.ndarray) -> np.ndarray:
        value, gate = np.split(x.astype(np.float64), 2, -1)
        return value * gate * ndtr(gate)

    def checks(self, trial: Trial) -> Verdicts:
        yield from super().checks(trial)
        value, gate = np.split(trial.arrays[0].astype(np.float64), 2, -1)
        tanh = value * gate / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3)))
        nearer = np.linalg.norm(trial.output - tanh) < np.linalg.norm(trial.output - trial.reference)
        yield "exact_gelu", "the output is nearer to the tanh approximation than to GELU" if nearer else None
