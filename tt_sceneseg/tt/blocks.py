"""SceneSeg's blocks after the stem."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend, Precision, Tiling
from tt_sceneseg.hardware.formats import Memory, Tensor
from tt_sceneseg.reference.config import CONTEXT_HW, Block
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.fold import FoldedStep, fold
from tt_sceneseg.tt.layers import FeatureMap, Linear
from tt_sceneseg.tt.precision_plan import PrecisionPlan
from tt_sceneseg.tt.se.kernel import SEKernel
from tt_sceneseg.tt.slots import Slots
from tt_sceneseg.tt.stock.layers import stock_layer
from tt_sceneseg.tt.tilings import TILINGS, fits_on_chip, tiling_of


@dataclass(frozen=True)
class Form:
    """What all of a model's blocks are built from."""

    weights: Weights
    plan: PrecisionPlan
    slots: Slots
    memory: Memory  # of the activations
    se_kernel: bool
    folded: bool


def se_layers(w1: np.ndarray, b1: np.ndarray, w2: np.ndarray, b2: np.ndarray) -> tuple[Linear, Linear]:
    """The stock squeeze-and-excitation MLP: two terms for weights and activations, and a float32 epilogue."""
    fc1 = Linear(w1.reshape(len(w1), -1), b1, "silu", weight_terms=2, act_terms=2, name="fc1", epi=True)
    return fc1, Linear(w2.reshape(len(w2), -1), b2, "sigmoid", weight_terms=2, act_terms=2, name="fc2", epi=True)


class TtBlock:
    """Its layers, one after another."""

    def __init__(self, block: Block, form: Form, own: tuple[str, ...] = ()) -> None:
        """A subclass builds the layers of the roles in `own` itself."""
        self._block, self._form = block, form
        self._layers = {
            role: stock_layer(layer, form.weights[layer.key], self._precision(role), form.memory, self._tiling(role))
            for role, layer in block.layers.items()
            if role not in own
        }

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        return self._chain("conv", x)

    def _precision(self, role: str) -> Precision:
        """The upsampling and the skip link go into the first convolution, and so take after it."""
        plan, layers = self._form.plan, self._block.layers
        if role == "skip":
            return replace(plan[layers[role].key], activations=self._precision("conv0").activations)
        return plan[layers["conv0" if role == "upsample" else role].key]

    def _tiling(self, role: str) -> Tiling | None:
        convolutions = [each for each, layer in self._block.layers.items() if layer.key in TILINGS]
        if role in convolutions and self._form.memory == "l1" and fits_on_chip(map(self._precision, convolutions)):
            return tiling_of(self._block.layers[role].key, self._precision(role))
        return None

    def _ops(self, x: Tensor) -> Backend:
        return backend_of(x).placed(None, self._form.memory)

    def _step(self, role: str, x: FeatureMap) -> FeatureMap:
        """A layer that is a slot, if this block has it."""
        if role not in self._layers:
            return x
        layer, hw = self._layers[role], x.hw
        y = self._form.slots.run(
            role, lambda tensor: layer(FeatureMap(tensor, hw)).tensor, x.tensor, block=self._block, hw=hw
        )
        return FeatureMap(y, self._block.layers[role].output_hw(hw))

    def _chain(self, roles: str, x: FeatureMap) -> FeatureMap:
        for role, layer in self._layers.items():
            if role.startswith(roles):
                x = layer(x)
        return x


class Mbconv(TtBlock):
    def __init__(self, block: Block, form: Form) -> None:
        super().__init__(block, form, own=("fc1", "fc2"))
        fc1, fc2 = se_layers(*form.weights[block.layers["fc1"].key], *form.weights[block.layers["fc2"].key])
        self._excite = SEKernel(fc1, fc2) if form.se_kernel else lambda row: fc2(fc1(row))

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        hw, slot = self._block.layers["depthwise"].output_hw(x.hw), partial(self._form.slots.run, block=self._block)
        y, mean = slot(
            "depthwise_squeeze", partial(self._depthwise_squeeze, x.hw), self._step("expand", x).tensor, hw=x.hw
        )
        gate = slot("gate", self._gate, mean, hw=hw)
        residual = [x.tensor] * self._block.residual
        return FeatureMap(slot("scale_project", partial(self._scale_project, hw), y, gate, *residual, hw=hw), hw)

    def _gate(self, mean: Tensor) -> Tensor:
        return self._excite(backend_of(mean).cast(mean, "float32"))

    def _depthwise_squeeze(self, hw: tuple[int, int], x: Tensor) -> tuple[Tensor, Tensor]:
        y = self._step("depthwise", FeatureMap(x, hw))
        squeeze = self._form.slots.run("squeeze", _squeeze, y.tensor, block=self._block, hw=y.hw)
        return y.tensor, squeeze

    def _scale_project(self, hw: tuple[int, int], x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
        scaled = self._form.slots.run("scale", _scale, x, gate, block=self._block, hw=hw)
        y = self._step("project", FeatureMap(scaled, hw)).tensor
        return y if residual is None else self._ops(y).add(residual, y)


def _squeeze(x: Tensor) -> Tensor:
    return backend_of(x).mean_of_rows(x)


def _scale(x: Tensor, gate: Tensor) -> Tensor:
    return backend_of(x).multiply(x, gate)


class ContextBlock(TtBlock):
    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        if x.hw != CONTEXT_HW:
            raise ValueError(f"the context block takes a {CONTEXT_HW} map, from a 320x640 frame, not {x.hw}")
        ops = self._ops(x.tensor)
        row = self._chain("fc", FeatureMap(ops.mean_of_rows(x.tensor), (1, 1))).tensor
        y = self._chain("conv", FeatureMap(ops.permute(row, (0, 1, 3, 2)), CONTEXT_HW))
        return FeatureMap(ops.add(ops.multiply(y.tensor, x.tensor), x.tensor), x.hw)


class Decoder(TtBlock):
    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        x = self._step("upsample", x)
        if skip is not None:
            x = FeatureMap(backend_of(x.tensor).add(x.tensor, self._chain("skip", skip).tensor), x.hw)
        return self._chain("conv", x)

    def _tiling(self, role: str) -> None:
        """Unfolded, its maps are too large to stay on chip."""


class FoldedDecoder(TtBlock):
    def __init__(self, block: Block, form: Form) -> None:
        super().__init__(block, form, own=("upsample", "skip", "conv0"))
        weights = {role: form.weights[layer.key] for role, layer in block.layers.items()}
        self._first = FoldedStep(
            fold(weights["upsample"], weights.get("skip"), weights["conv0"]),
            self._precision("conv0"),
            self._precision("skip" if block.skip else "conv0"),
            *map(self._tiling, ("conv0", "skip", "conv1")),
        )

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        return self._chain("conv", self._first(x, skip))


def build(block: Block, form: Form) -> TtBlock:
    kinds = {"conv": TtBlock, "mbconv": Mbconv, "context": ContextBlock}
    return kinds.get(block.kind, FoldedDecoder if form.folded else Decoder)(block, form)
