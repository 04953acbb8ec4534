"""Says what single ONNX nodes mean, for the reader of a whole graph in `onnx_graph`.

An activation may be spelt with any elementwise nodes, so it is told by what it does to a few numbers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from scipy.special import erf, expit

from tt_sceneseg.reference.parameters import LayerWeights
from tt_sceneseg.reference.places import LayerForm, place_after


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * (1 + erf(x / np.sqrt(2))) / 2


def _silu(x: np.ndarray) -> np.ndarray:
    return x * expit(x)


TEST_NUMBERS = np.array([-300, -30, *np.linspace(-6, 6, 49), 30, 300])
ACTIVATION_RESULTS = {
    None: TEST_NUMBERS,
    "sigmoid": expit(TEST_NUMBERS),
    "silu": _silu(TEST_NUMBERS),
    "gelu": _gelu(TEST_NUMBERS),
}
ACTIVATION_TOLERANCE = 2e-4  # which allows constants in float16, and not GELU's tanh form

ELEMENTWISE_OPS: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Sigmoid": expit,
    "Erf": erf,
    "Gelu": _gelu,
    "Swish": _silu,
}
LAYER_KINDS = {"Conv": "conv", "ConvTranspose": "upsample", "Gemm": "linear", "MatMul": "linear"}
VALUE_KEEPING_OPS = {"Identity", "Cast", "CastLike", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)
# The values that these attributes have in every layer of SceneSeg.
PLAIN_LAYER_ATTRIBUTES = {
    "dilations": [1, 1],
    "output_padding": [0, 0],
    "auto_pad": b"NOTSET",
    "alpha": 1,
    "beta": 1,
    "transA": 0,
}
FROM_A_SHAPE = object()  # stands for any value that comes from a tensor's shape alone


class Foreign(Exception):
    """A node is not SceneSeg's. The message goes on from the node's name, and says why."""


@dataclass(frozen=True)
class Flowing:
    """A tensor that depends on the input. It is an elementwise function of the tensor at the place `source`."""

    source: str
    results: np.ndarray = field(default_factory=lambda: TEST_NUMBERS)  # of that function, for TEST_NUMBERS
    last_node: str = ""  # of those that make up the function

    @property
    def is_bare(self) -> bool:
        """Whether no elementwise node has been applied since `source`."""
        return self.results is TEST_NUMBERS

    @property
    def place(self) -> str:
        """The tensor's own place, which it has only if its function is one of SceneSeg's activations, or none."""
        for activation, results in ACTIVATION_RESULTS.items():
            if np.allclose(self.results, results, rtol=ACTIVATION_TOLERANCE, atol=ACTIVATION_TOLERANCE):
                return place_after(activation, self.source) if activation else self.source
        raise Foreign(f"takes from node {self.last_node!r} an activation that is none of SceneSeg's")


class Node:
    """An ONNX node with the values of its inputs: each an array, a `Flowing`, `FROM_A_SHAPE`, or None if left out."""

    def __init__(self, proto: onnx.NodeProto, values: dict[str, Any]) -> None:
        self.proto = proto
        self.op = proto.op_type
        self.inputs: list[Any] = [values[name] if name else None for name in proto.input]
        self.attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in proto.attribute}
        self.flowing = [value for value in self.inputs if isinstance(value, Flowing)]
        self.constants = [value for value in self.inputs if isinstance(value, np.ndarray)]
        self.sources = {tensor.source for tensor in self.flowing}
        self.takes_a_shape = any(value is FROM_A_SHAPE for value in self.inputs)

    def gives_a_shape(self) -> bool:
        if self.flowing:
            return self.op == "Shape"
        return self.takes_a_shape

    def keeps_values(self) -> bool:
        """Tell whether the node at most reshapes its input, or casts it to another kind of float."""
        return self.op in VALUE_KEEPING_OPS and self.attributes.get("to", onnx.TensorProto.FLOAT) in FLOAT_TYPES

    def is_layer(self) -> bool:
        return self.op in LAYER_KINDS and len(self.flowing) == 1 and self.inputs[0] is self.flowing[0]

    def is_mean_of_pixels(self) -> bool:
        if self.op != "ReduceMean":
            return self.op == "GlobalAveragePool"
        axes_as_input = self.inputs[1] if len(self.inputs) > 1 else ()  # as opset 18 and later have them
        axes = self.attributes.get("axes", axes_as_input)
        return {int(axis) % 4 for axis in axes} == {2, 3}  # of NCHW, where -1 is 3

    def is_part_of_an_activation(self) -> bool:
        """Tell whether the node is an exact elementwise function of one tensor and of single numbers."""
        return (
            self.op in ELEMENTWISE_OPS
            and len(self.sources) == 1
            and all(constant.size == 1 for constant in self.constants)
            and self.attributes.get("approximate", b"none") == b"none"
            and self.attributes.get("alpha", 1) == 1
        )

    def applied_elementwise(self) -> Flowing:
        """Return the output of a node that is part of an activation."""
        operands = [value.results if isinstance(value, Flowing) else float(value.item()) for value in self.inputs]
        return Flowing(self.flowing[0].source, ELEMENTWISE_OPS[self.op](*operands), name_of(self.proto))

    def layer_weights(self) -> LayerWeights:
        """Return the weight and the bias of a node that is a layer, as torch stores them."""
        kind = LAYER_KINDS[self.op]
        weight = self.inputs[1].astype(np.float32)
        if kind == "linear" and not self.attributes.get("transB"):
            weight = weight.T
        bias = self.inputs[2] if len(self.inputs) > 2 else None
        if bias is None:
            outputs = weight.shape[1] if kind == "upsample" else weight.shape[0]
            return LayerWeights(weight, np.zeros(outputs))
        return LayerWeights(weight, bias.astype(np.float32).ravel())

    def layer_form(self, weight_shape: tuple[int, ...]) -> LayerForm:
        """Return the form of a node that is a layer. Refuse attributes that no layer of SceneSeg has."""
        for name, plain in PLAIN_LAYER_ATTRIBUTES.items():
            if self.attributes.get(name, plain) != plain:
                raise Foreign(f"has {name} {self.attributes[name]}")
        strides = set(self.attributes.get("strides", [1]))
        pads = set(self.attributes.get("pads", [0]))
        if len(strides) > 1 or len(pads) > 1:
            raise Foreign("has strides or pads that differ by side")
        return LayerForm(LAYER_KINDS[self.op], weight_shape, strides.pop(), pads.pop(), self.attributes.get("group", 1))


def name_of(node: onnx.NodeProto) -> str:
    return node.name or node.output[0]
