"""SceneSeg's blocks after the stem."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import Backend, Precision, Tiling
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.reference.config import CONTEXT_HW, Block, Layer
from tt_sceneseg.reference.parameters import LayerWeights, Weights
from tt_sceneseg.tt.common.feature_map import FeatureMap
from tt_sceneseg.tt.convolution import kernel as convolutions
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel
from tt_sceneseg.tt.fold import FoldedUpsampling, fold_of
from tt_sceneseg.tt.form import Form
from tt_sceneseg.tt.planes.kernel import as_planes, as_tiles
from tt_sceneseg.tt.pointwise.kernel import PointwiseKernel
from tt_sceneseg.tt.precision_plan import PrecisionPlan
from tt_sceneseg.tt.se.kernel import SEKernel
from tt_sceneseg.tt.slots import Operation, Slots
from tt_sceneseg.tt.stock.layers import stock_layer
from tt_sceneseg.tt.stock.se import se_layers
from tt_sceneseg.tt.tilings import TILINGS, fits_on_chip, tiling_of

OUR_CONVOLUTIONS = re.compile(r"context\.conv[1-3]|decoder\d\.conv\d")  # context.conv0 has only one input

RunLayer = Callable[[FeatureMap], FeatureMap]


@dataclass(frozen=True)
class Parts:
    """Holds what all of a model's blocks are built from."""

    weights: Weights
    plan: PrecisionPlan
    form: Form
    slots: Slots
    se_kernel: bool

    @property
    def has_our_convolutions(self) -> bool:
        """Whether the convolutions after the encoder are ours. They pass planes on, so either all are or none is."""
        of_convolutions = [self.plan[key] for key in self.plan if OUR_CONVOLUTIONS.fullmatch(key)]
        of_skip_links = [self.plan[key] for key in self.plan if key.endswith(".skip")]
        if any(precision.weights == "float32" for precision in of_skip_links):
            return False
        return self.form.fused and self.form.folded and all(map(convolutions.takes, of_convolutions))


class TtBlock:
    """Runs a block's convolutions one after another. It is also the base of the blocks that do more."""

    # The roles whose layers a subclass builds itself. The others are built here.
    OWN_ROLES: tuple[str, ...] = ()

    def __init__(self, block: Block, parts: Parts) -> None:
        self._block = block
        self._parts = parts
        self._layers = {
            role: self._build_layer(role, layer) for role, layer in block.layers.items() if role not in self.OWN_ROLES
        }

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        return self._run_layers("conv", x)

    def _build_layer(self, role: str, layer: Layer) -> RunLayer:
        if self._parts.form.fused and layer.activation and math.prod(layer.shape[2:]) == 1:
            return PointwiseKernel(self._weights(role), layer.activation, self._precision(role))
        return self._stock_layer(role, layer)

    def _stock_layer(self, role: str, layer: Layer) -> RunLayer:
        return stock_layer(
            layer, self._weights(role), self._precision(role), self._parts.form.memory, self._tiling(role)
        )

    def _our_convolution(self, role: str, layer: Layer) -> RunLayer:
        kernel = convolutions.convolution(self._weights(role), layer.activation, self._precision(role))
        return lambda x: kernel(as_planes(x))

    def _weights(self, role: str) -> LayerWeights:
        return self._parts.weights[self._block.layers[role].key]

    def _precision(self, role: str) -> Precision:
        """Return a layer's precision. The upsampling and the skip link go into conv0, and so take after it."""
        if role == "upsample":
            return self._precision("conv0")
        planned = self._parts.plan[self._block.layers[role].key]
        if role == "skip":
            return replace(planned, activations=self._precision("conv0").activations)
        return planned

    def _tiling(self, role: str) -> Tiling | None:
        """Return how a layer lies on the grid, or None if that is left to ttnn."""
        tiled_roles = [name for name, layer in self._block.layers.items() if layer.key in TILINGS]
        if role not in tiled_roles or self._parts.form.memory != "l1":
            return None
        if not fits_on_chip(map(self._precision, tiled_roles)):
            return None
        return tiling_of(self._block.layers[role].key, self._precision(role))

    def _ops(self, x: Tensor) -> Backend:
        """Return the ops of a tensor's backend, with their outputs in the model's memory."""
        return backend_of(x).placed(None, self._parts.form.memory)

    def _run_slot(self, slot: str, stock: Operation, *tensors: Tensor, hw: tuple[int, int]) -> Tensor:
        return self._parts.slots.run(slot, stock, *tensors, block=self._block, hw=hw)

    def _run_slot_layer(self, role: str, x: FeatureMap) -> FeatureMap:
        """Run a layer whose role is also a slot. A block that has no such layer passes `x` on."""
        if role not in self._layers:
            return x
        layer = self._layers[role]
        hw = x.hw  # the site keeps `stock`, which must not keep `x` and its memory

        def stock(tensor: Tensor) -> Tensor:
            return layer(FeatureMap(tensor, hw)).tensor

        y = self._run_slot(role, stock, x.tensor, hw=hw)
        return FeatureMap(y, self._block.layers[role].output_hw(hw))

    def _run_layers(self, prefix: str, x: FeatureMap) -> FeatureMap:
        """Run the layers whose roles start with `prefix`, in their order."""
        for role, layer in self._layers.items():
            if role.startswith(prefix):
                x = layer(x)
        return x


class Mbconv(TtBlock):
    """Runs an encoder block: expansion, depthwise convolution, squeeze and excitation, projection and residual."""

    OWN_ROLES = ("fc1", "fc2")

    def __init__(self, block: Block, parts: Parts) -> None:
        super().__init__(block, parts)
        fc1, fc2 = se_layers(*self._weights("fc1"), *self._weights("fc2"))
        self._excite = SEKernel(fc1, fc2) if parts.se_kernel else lambda row: fc2(fc1(row))
        self._depthwise_kernels: dict[tuple[int, int], DepthwiseKernel] = {}  # that read planes, by the input's size

    @property
    def _expands_into_planes(self) -> bool:
        """Whether our kernels do both the expansion and the depthwise convolution, with no slot between them."""
        slots = self._parts.slots
        has_our_kernels = slots.has_our_kernel("depthwise_squeeze") and not slots.is_filled("expand")
        return has_our_kernels and "expand" in self._block.layers

    def _build_layer(self, role: str, layer: Layer) -> RunLayer:
        if role == "expand" and self._expands_into_planes:
            return PointwiseKernel(self._weights(role), layer.activation, self._precision(role), writes_planes=True)
        return self._stock_layer(role, layer)

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        output_hw = self._block.layers["depthwise"].output_hw(x.hw)
        wide, mean = self._widen(x)
        gate = self._run_slot("gate", self._gate, mean, hw=output_hw)

        inputs = (wide, gate, x.tensor) if self._block.residual else (wide, gate)
        y = self._run_slot("scale_project", partial(self._scale_project, output_hw), *inputs, hw=output_hw)
        return FeatureMap(y, output_hw)

    def _widen(self, x: FeatureMap) -> tuple[Tensor, Tensor]:
        """Return the depthwise convolution's output and its mean. The expansion's memory is free afterwards."""
        if not self._expands_into_planes:
            expanded = self._run_slot_layer("expand", x).tensor
            return self._run_slot("depthwise_squeeze", partial(self._depthwise_squeeze, x.hw), expanded, hw=x.hw)
        if x.hw not in self._depthwise_kernels:
            stride = self._block.layers["depthwise"].stride
            self._depthwise_kernels[x.hw] = DepthwiseKernel(
                *self._weights("depthwise"), x.hw, stride, self._precision("depthwise"), reads_planes=True
            )
        return self._depthwise_kernels[x.hw](self._layers["expand"](x).tensor)

    def _depthwise_squeeze(self, hw: tuple[int, int], x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the depthwise convolution's output and its mean, each from its own slot."""
        y = self._run_slot_layer("depthwise", FeatureMap(x, hw))
        mean = self._run_slot("squeeze", _squeeze, y.tensor, hw=y.hw)
        return y.tensor, mean

    def _gate(self, mean: Tensor) -> Tensor:
        """Return the factor of each channel, from the row of the channels' means."""
        return self._excite(backend_of(mean).cast(mean, "float32"))

    def _scale_project(self, hw: tuple[int, int], x: Tensor, gate: Tensor, residual: Tensor | None = None) -> Tensor:
        """Scale the map by the gate and project it, each in its own slot, and add the residual."""
        scaled = self._run_slot("scale", _scale, x, gate, hw=hw)
        y = self._run_slot_layer("project", FeatureMap(scaled, hw)).tensor
        if residual is None:
            return y
        return self._ops(y).add(residual, y)


def _squeeze(x: Tensor) -> Tensor:
    return backend_of(x).mean_of_rows(x)


def _scale(x: Tensor, gate: Tensor) -> Tensor:
    return backend_of(x).multiply(x, gate)


def _gelu(x: Tensor) -> Tensor:
    return backend_of(x).activate(x, "gelu")


class ContextBlock(TtBlock):
    """Makes a map of factors from the mean of its input, and returns `x * factors + x`."""

    def _build_layer(self, role: str, layer: Layer) -> RunLayer:
        if OUR_CONVOLUTIONS.fullmatch(layer.key) and self._parts.has_our_convolutions:
            return self._our_convolution(role, layer)
        return super()._build_layer(role, layer)

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        if x.hw != CONTEXT_HW:
            raise ValueError(f"the context block takes a {CONTEXT_HW} map, from a 320x640 frame, not {x.hw}")
        ops = self._ops(x.tensor)
        row = self._run_layers("fc", FeatureMap(ops.mean_of_rows(x.tensor), (1, 1))).tensor
        # The row has a value for each pixel. As a column, it is a map of one channel.
        factors = as_tiles(self._run_layers("conv", FeatureMap(ops.permute(row, (0, 1, 3, 2)), CONTEXT_HW)))
        return FeatureMap(ops.add(ops.multiply(factors.tensor, x.tensor), x.tensor), x.hw)


class Decoder(TtBlock):
    """Runs a decoder block layer by layer: the upsampling, the skip link, and the convolutions."""

    def _build_layer(self, role: str, layer: Layer) -> RunLayer:
        """A GELU is a step of its own if the slot `activation` is filled."""
        if not (layer.activation and self._parts.slots.is_filled("activation")):
            return self._stock_layer(role, layer)
        without_activation = self._stock_layer(role, replace(layer, activation=None))

        def run_both(x: FeatureMap) -> FeatureMap:
            sums = without_activation(x)
            return FeatureMap(self._run_slot("activation", _gelu, sums.tensor, hw=sums.hw), sums.hw)

        return run_both

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        x = self._run_slot_layer("upsample", x)
        if skip is not None:
            x = self._with_skip_link(x, skip)
        return self._run_layers("conv", x)

    def _with_skip_link(self, x: FeatureMap, skip: FeatureMap) -> FeatureMap:
        linked = self._run_layers("skip", skip)
        return FeatureMap(backend_of(x.tensor).add(x.tensor, linked.tensor), x.hw)

    def _tiling(self, role: str) -> None:
        """Leave every layer to ttnn. Without the fold, the maps are too large to stay on chip."""


class FoldedDecoder(TtBlock):
    """Runs a decoder block whose upsampling and skip link are folded into its first convolution, on stock ops."""

    OWN_ROLES = ("upsample", "skip", "conv0")

    def __init__(self, block: Block, parts: Parts) -> None:
        super().__init__(block, parts)
        self._upsampling = FoldedUpsampling(
            fold_of(block, parts.weights),
            precision=self._precision("conv0"),
            skip_precision=self._precision("skip" if block.skip else "conv0"),
            tiling=self._tiling("conv0"),
            skip_tiling=self._tiling("skip"),
            following=self._tiling("conv1"),
        )

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        return self._run_layers("conv", self._upsampling(x, skip))


class FusedDecoder(TtBlock):
    """Runs a folded decoder block with one program of ours for each convolution. Its output is in planes."""

    OWN_ROLES = FoldedDecoder.OWN_ROLES

    def __init__(self, block: Block, parts: Parts) -> None:
        super().__init__(block, parts)
        self._upsampling = convolutions.upsampling(fold_of(block, parts.weights), self._precision("conv0"))

    def _build_layer(self, role: str, layer: Layer) -> RunLayer:
        return self._our_convolution(role, layer)

    def __call__(self, x: FeatureMap, skip: FeatureMap | None = None) -> FeatureMap:
        return self._run_layers("conv", self._upsampling(as_planes(x), as_planes(skip, step=2) if skip else None))


def build(block: Block, parts: Parts) -> TtBlock:
    """Build a block of the class that its kind and the model's form call for."""
    if block.kind != "decoder":
        return {"conv": TtBlock, "mbconv": Mbconv, "context": ContextBlock}[block.kind](block, parts)
    if parts.has_our_convolutions:
        return FusedDecoder(block, parts)
    return FoldedDecoder(block, parts) if parts.form.folded else Decoder(block, parts)
