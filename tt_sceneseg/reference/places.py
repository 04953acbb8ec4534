"""Names each tensor of SceneSeg by its place: a digest of the operations that lead to it from the input.

Exporters make up the names in an ONNX graph, but the places of its tensors are the same whoever exported it.
"""

import hashlib
from typing import NamedTuple

from tt_sceneseg.reference.config import BLOCKS, Block

INPUT_PLACE = "input"


class LayerForm(NamedTuple):
    """All that tells one layer from another, apart from its input and the values of its weights."""

    kind: str
    shape: tuple[int, ...]
    stride: int
    pad: int
    groups: int


Operation = LayerForm | str  # the text is an activation's name, "mean", "Add" or "Mul"


def place_after(operation: Operation, *inputs: str) -> str:
    """Return the place of an operation's output, given those of its inputs in any order."""
    return hashlib.sha256(repr((operation, sorted(inputs))).encode()).hexdigest()


class Architecture:
    """Every place in SceneSeg, found by walking its blocks as the network does."""

    def __init__(self) -> None:
        self.places: set[str] = set()
        self.layer_keys: dict[str, str] = {}  # by the place of the layer's output, before its activation
        outputs: dict[str, str] = {}
        x = INPUT_PLACE
        for block in BLOCKS:
            x = self._block(block, x, outputs)
            outputs[block.name] = x
        self.logits = x

    def _block(self, block: Block, x: str, outputs: dict[str, str]) -> str:
        if block.kind == "mbconv":
            return self._mbconv(block, x)
        if block.kind == "context":
            return self._context(block, x)
        x = self._chain(block, "upsample", x)
        if block.skip:
            x = self._apply("Add", x, self._chain(block, "skip", outputs[block.skip]))
        return self._chain(block, "conv", x)

    def _mbconv(self, block: Block, x: str) -> str:
        expanded = self._chain(block, "expand", x)
        wide = self._chain(block, "depthwise", expanded)
        gate = self._chain(block, "fc", self._apply("mean", wide))
        narrow = self._chain(block, "project", self._apply("Mul", wide, gate))
        return self._apply("Add", x, narrow) if block.residual else narrow

    def _context(self, block: Block, x: str) -> str:
        features = self._chain(block, "fc", self._apply("mean", x))
        attention = self._chain(block, "conv", features)
        return self._apply("Add", x, self._apply("Mul", x, attention))

    def _chain(self, block: Block, role: str, x: str) -> str:
        """Note the places of a block's layers of one role, and return the last."""
        for layer in block.layers_of(role):
            pad = layer.shape[-1] // 2 if layer.kind == "conv" else 0
            x = self._apply(LayerForm(layer.kind, layer.shape, layer.stride, pad, layer.groups), x)
            self.layer_keys[x] = layer.key
            if layer.activation:
                x = self._apply(layer.activation, x)
        return x

    def _apply(self, operation: Operation, *inputs: str) -> str:
        place = place_after(operation, *inputs)
        self.places.add(place)
        return place
