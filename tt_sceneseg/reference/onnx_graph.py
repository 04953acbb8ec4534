"""SceneSeg's weights from an ONNX graph, with every node accounted for.

Exporters make names up, so each tensor is known by its place: a digest of the steps that lead to it from the input.
A node whose output has no place in SceneSeg is refused. An activation may be spelt in any way, since it is told by
what it does to a few numbers.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from scipy.special import erf, expit

from tt_sceneseg.reference.config import BATCH_NORM_EPS, BLOCKS, LAYERS, Block, Layer
from tt_sceneseg.reference.parameters import LayerWeights, Weights, fold_batch_norm
from tt_sceneseg.system.errors import InputError

NUMBERS = np.array([-300, -30, *np.linspace(-6, 6, 49), 30, 300])
ACTIVATIONS = {
    None: NUMBERS,
    "sigmoid": expit(NUMBERS),
    "silu": NUMBERS * expit(NUMBERS),
    "gelu": NUMBERS * (1 + erf(NUMBERS / np.sqrt(2))) / 2,
}
CLOSE = 2e-4  # which allows constants in float16, and not GELU's tanh form
ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide, "Sigmoid": expit, "Erf": erf},
    "Gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "Swish": lambda x: x * expit(x),
}
KINDS = {"Conv": "conv", "ConvTranspose": "upsample", "Gemm": "linear", "MatMul": "linear"}
UNCHANGING = {"Identity", "Cast", "CastLike", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
ARITHMETIC_ON_WEIGHTS = {
    *UNCHANGING,
    "Add",
    "Sub",
    "Mul",
    "Div",
    "Sqrt",
    "Reciprocal",
    "Transpose",
    "Concat",
    "Constant",
}
ARITHMETIC_ON_WEIGHTS |= {"Gather", "Slice", "Expand", "ConstantOfShape", "Shape"}
FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)
INPUT = "input"
SHAPE = object()  # a value that comes from a tensor's shape alone


class Foreign(Exception):
    """Why a node is not SceneSeg's."""


def _place(step: object, *inputs: str) -> str:
    return hashlib.sha256(repr((step, sorted(inputs))).encode()).hexdigest()


def _architecture() -> tuple[dict[str, str | None], str]:
    """Every place in SceneSeg, with the key of its layer if it is one; and the place of the logits."""
    places: dict[str, str | None] = {}

    def step(what: object, *inputs: str, key: str | None = None) -> str:
        places[_place(what, *inputs)] = key
        return _place(what, *inputs)

    def layer(its: Layer, x: str) -> str:
        pad = its.shape[-1] // 2 if its.kind == "conv" else 0
        x = step((its.kind, its.shape, its.stride, pad, its.groups), x, key=its.key)
        return step(its.activation, x) if its.activation else x

    def chain(block: Block, roles: str, x: str) -> str:
        for role, its in block.layers.items():
            x = layer(its, x) if role.startswith(roles) else x
        return x

    x, outputs = INPUT, dict[str, str]()
    for block in BLOCKS:
        if block.kind == "mbconv":
            y = chain(block, "depthwise", chain(block, "expand", x))
            y = chain(block, "project", step("Mul", y, chain(block, "fc", step("mean", y))))
            x = step("Add", x, y) if block.residual else y
        elif block.kind == "context":
            x = step("Add", x, step("Mul", x, chain(block, "conv", chain(block, "fc", step("mean", x)))))
        else:
            x = chain(block, "upsample", x)
            x = chain(block, "conv", step("Add", x, chain(block, "skip", outputs[block.skip])) if block.skip else x)
        outputs[block.name] = x
    return places, x


@dataclass(frozen=True)
class _Flowing:
    """A tensor that depends on the input: some function of the tensor at `source`."""

    source: str
    numbers: np.ndarray = field(default_factory=lambda: NUMBERS)  # what that function makes of NUMBERS
    node: str = ""  # the last of its nodes

    @property
    def place(self) -> str:
        for name, wanted in ACTIVATIONS.items():
            if np.allclose(self.numbers, wanted, rtol=CLOSE, atol=CLOSE):
                return _place(name, self.source) if name else self.source
        raise Foreign(f"takes from node {self.node!r} an activation that is none of SceneSeg's")


class _Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph, self._opsets = model.graph, {each.domain: each.version for each in model.opset_import}
        self.values: dict[str, Any] = {each.name: _Flowing(INPUT) for each in graph.input}
        self.values |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.weights: dict[str, LayerWeights] = {}
        self._places, self.logits = _architecture()
        self._read: set[str] = set()  # places that another step has taken in

    def take(self, node: onnx.NodeProto) -> None:
        inputs = [self.values[name] if name else None for name in node.input]
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.domain not in ("", "ai.onnx") and node.op_type != "Gelu":
            raise Foreign(f"is of the runtime {node.domain}; use the file from before it was optimised")
        flowing = [each for each in inputs if isinstance(each, _Flowing)]
        if (node.op_type == "Shape" and flowing) or (not flowing and any(each is SHAPE for each in inputs)):
            outputs = [SHAPE]
        elif not flowing:
            outputs = self._constants(node, inputs, attributes)
        else:
            outputs = [self._step(node, inputs, attributes)]
        self.values |= zip(node.output, outputs, strict=False)

    def _constants(self, node: onnx.NodeProto, inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
        if node.op_type == "Identity" or (node.op_type == "Constant" and "value" in attributes):
            return inputs or [numpy_helper.to_array(attributes["value"])]
        if node.op_type not in ARITHMETIC_ON_WEIGHTS:
            raise Foreign("is not a step of SceneSeg")
        from onnx.reference import ReferenceEvaluator  # which takes a second to import

        return list(ReferenceEvaluator(node, opsets=self._opsets).run(None, dict(zip(node.input, inputs, strict=True))))

    def _step(self, node: onnx.NodeProto, inputs: list[Any], attributes: dict[str, Any]) -> Any:
        op, x = node.op_type, inputs[0]
        flowing = [each for each in inputs if isinstance(each, _Flowing)]
        if op not in UNCHANGING and any(each is SHAPE for each in inputs):
            raise Foreign("computes with a tensor's shape")
        if op in UNCHANGING and attributes.get("to", FLOATS[0]) in FLOATS:
            return x
        if op in KINDS and len(flowing) == 1 and x is flowing[0]:
            signature, weights = _layer(op, inputs, attributes)
            found = self._at(signature, x)
            self.weights[str(self._places[found.source])] = weights
            return found
        if op == "GlobalAveragePool" or (op == "ReduceMean" and _axes(inputs, attributes) == {2, 3}):
            return self._at("mean", x)
        if op in ("Add", "Mul") and len({each.source for each in flowing}) == 2:
            return self._at(op, *flowing)
        if op == "BatchNormalization" and not attributes.get("training_mode"):
            key, epsilon = self._open_layer(x), attributes.get("epsilon", BATCH_NORM_EPS)
            self.weights[key] = fold_batch_norm(self.weights[key], *inputs[1:], eps=epsilon)  # type: ignore[misc]
            return x
        constants = [each for each in inputs if isinstance(each, np.ndarray)]
        if (
            op in ELEMENTWISE
            and all(each.size == 1 for each in constants)
            and attributes.get("approximate", b"none") == b"none"
        ):
            operands = (each.numbers if isinstance(each, _Flowing) else float(each.item()) for each in inputs)
            if len({each.source for each in flowing}) == 1 and attributes.get("alpha", 1) == 1:
                return _Flowing(flowing[0].source, ELEMENTWISE[op](*operands), node.name or node.output[0])
        elif op in ("Add", "Mul") and constants:
            self._fold(op, self._open_layer(flowing[0]), constants[0])
            return flowing[0]
        raise Foreign("is not a step of SceneSeg")

    def _at(self, step: object, *inputs: _Flowing) -> _Flowing:
        if (place := _place(step, *(each.place for each in inputs))) not in self._places:
            raise Foreign(
                "does not match the step that SceneSeg has there" + f": it is {step}" * isinstance(step, tuple)
            )
        if self._places[place] in self.weights:
            raise Foreign(f"is a second {self._places[place]}")
        self._read |= {each.source for each in inputs}
        return _Flowing(place)

    def _open_layer(self, x: _Flowing) -> str:
        """The layer whose bare output this is, if nothing else has used that yet."""
        if not (key := self._places.get(x.source)) or x.numbers is not NUMBERS or x.source in self._read:
            raise Foreign("does not follow a layer directly, so it cannot be folded into one")
        return key

    def _fold(self, op: str, key: str, constant: np.ndarray) -> None:
        weight, bias = self.weights[key]
        by_channel = constant.shape[-1:] if weight.ndim == 2 else constant.shape[-3:-2]
        if (constant.size,) != bias.shape or by_channel != bias.shape:
            raise Foreign(f"has a constant of shape {constant.shape}, which is not one for each channel")
        values = constant.ravel().astype(np.float64)
        along_outputs = [-1 if axis == (LAYERS[key].kind == "upsample") else 1 for axis in range(weight.ndim)]
        scaled = LayerWeights(weight * values.reshape(along_outputs), bias * values)
        self.weights[key] = scaled if op == "Mul" else LayerWeights(weight, bias + values)


def _axes(inputs: list[Any], attributes: dict[str, Any]) -> set[int]:
    return {int(axis) % 4 for axis in attributes.get("axes", inputs[1] if len(inputs) > 1 else ())}


def _layer(op: str, inputs: list[Any], attributes: dict[str, Any]) -> tuple[tuple[Any, ...], LayerWeights]:
    kind, weight = KINDS[op], inputs[1].astype(np.float32)
    weight = weight.T if kind == "linear" and not attributes.get("transB") else weight
    given = inputs[2] if len(inputs) > 2 else None
    bias = np.zeros(weight.shape[kind == "upsample"]) if given is None else given.astype(np.float32).ravel()
    plain = {"dilations": [1, 1], "output_padding": [0, 0], "auto_pad": b"NOTSET", "alpha": 1, "beta": 1, "transA": 0}
    if unusual := [name for name, value in plain.items() if attributes.get(name, value) != value]:
        raise Foreign(f"has {unusual[0]} {attributes[unusual[0]]}")
    stride, pad = (set(attributes.get(name, [usual])) for name, usual in (("strides", 1), ("pads", 0)))
    if len(stride) > 1 or len(pad) > 1:
        raise Foreign("has strides or pads that differ by side")
    return (kind, weight.shape, stride.pop(), pad.pop(), attributes.get("group", 1)), LayerWeights(weight, bias)


def weights_of(model: onnx.ModelProto) -> Weights:
    reader = _Reader(model)
    for node in model.graph.node:
        try:
            reader.take(node)
        except Foreign as why:
            raise InputError(f"its {node.op_type} node {node.name or node.output[0]!r} {why}") from None
    try:
        ends = [each.place for output in model.graph.output if isinstance(each := reader.values[output.name], _Flowing)]
    except Foreign as why:
        raise InputError(f"its output {why}") from None
    if reader.logits not in ends:
        missing = next((key for key in LAYERS if key not in reader.weights), None)
        raise InputError(f"its graph has no layer {missing}" if missing else "no output of its graph is the logits")
    return reader.weights
