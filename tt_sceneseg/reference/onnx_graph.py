"""Takes SceneSeg's weights from an ONNX graph, and accounts for every node on the way.

Exporters make names up, so each tensor is known by its place (see `places`). A node whose output has no place in
SceneSeg is refused.
"""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tt_sceneseg.reference.config import BATCH_NORM_EPS, LAYERS
from tt_sceneseg.reference.onnx_nodes import FROM_A_SHAPE, VALUE_KEEPING_OPS, Flowing, Foreign, Node, name_of
from tt_sceneseg.reference.parameters import BatchNorm, LayerWeights, Weights, fold_batch_norm, scaled_by_output
from tt_sceneseg.reference.places import INPUT_PLACE, Architecture, LayerForm, Operation, place_after
from tt_sceneseg.system.errors import InputError

STANDARD_DOMAINS = ("", "ai.onnx")
# What an exporter may leave to be computed from the weights alone.
OPS_ON_CONSTANTS = {
    *VALUE_KEEPING_OPS,
    *("Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal"),
    *("Transpose", "Concat", "Gather", "Slice", "Expand"),
    *("Constant", "ConstantOfShape", "Shape"),
}
NOT_SCENESEGS = "is not an operation of SceneSeg"


def weights_of(model: onnx.ModelProto) -> Weights:
    """Return the weights of a graph that computes SceneSeg. Refuse any other graph, and name the node at fault."""
    reader = _GraphReader(model)
    for node in model.graph.node:
        try:
            reader.read(node)
        except Foreign as reason:
            raise InputError(f"its {node.op_type} node {name_of(node)!r} {reason}") from None
    outputs = [reader.values[output.name] for output in model.graph.output]
    try:
        output_places = [output.place for output in outputs if isinstance(output, Flowing)]
    except Foreign as reason:
        raise InputError(f"its output {reason}") from None
    if reader.architecture.logits in output_places:
        return reader.weights
    for key in LAYERS:
        if key not in reader.weights:
            raise InputError(f"its graph has no layer {key}")
    raise InputError("no output of its graph is the logits")


class _GraphReader:
    """Follows a graph node by node, and collects the weights of the layers that it meets."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.architecture = Architecture()
        self.weights: dict[str, LayerWeights] = {}
        self.values: dict[str, Any] = {tensor.name: Flowing(INPUT_PLACE) for tensor in model.graph.input}
        for tensor in model.graph.initializer:  # some exporters list these among the inputs too
            self.values[tensor.name] = numpy_helper.to_array(tensor)
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._used_places: set[str] = set()  # those that a later operation has taken in

    def read(self, proto: onnx.NodeProto) -> None:
        """Note the values of a node's outputs."""
        node = Node(proto, self.values)
        if proto.domain not in STANDARD_DOMAINS and node.op != "Gelu":
            raise Foreign(f"is of the runtime {proto.domain}; use the file from before it was optimised")
        if node.gives_a_shape():
            outputs = [FROM_A_SHAPE]
        elif node.flowing:
            outputs = [self._flowing_output(node)]
        else:
            outputs = self._constant_outputs(node)
        self.values.update(zip(proto.output, outputs, strict=False))

    def _constant_outputs(self, node: Node) -> list[Any]:
        """Compute a node that does not depend on the input."""
        if node.op == "Identity":
            return node.inputs
        if node.op == "Constant" and "value" in node.attributes:
            return [numpy_helper.to_array(node.attributes["value"])]
        if node.op not in OPS_ON_CONSTANTS:
            raise Foreign(NOT_SCENESEGS)
        from onnx.reference import ReferenceEvaluator  # which takes a second to import

        inputs = dict(zip(node.proto.input, node.inputs, strict=True))
        return list(ReferenceEvaluator(node.proto, opsets=self._opsets).run(None, inputs))

    def _flowing_output(self, node: Node) -> Any:
        """Return the output of a node that depends on the input."""
        if node.takes_a_shape and node.op not in VALUE_KEEPING_OPS:
            raise Foreign("computes with a tensor's shape")
        if node.keeps_values():
            return node.inputs[0]
        if node.is_layer():
            return self._take_layer(node)
        if node.is_mean_of_pixels():
            return self._output_of("mean", node.inputs[0])
        if node.op in ("Add", "Mul") and len(node.sources) == 2:
            return self._output_of(node.op, *node.flowing)
        if node.op == "BatchNormalization" and not node.attributes.get("training_mode"):
            return self._fold_batch_norm(node)
        if node.is_part_of_an_activation():
            return node.applied_elementwise()
        if node.op in ("Add", "Mul") and node.constants:
            return self._fold_constant(node)
        raise Foreign(NOT_SCENESEGS)

    def _take_layer(self, node: Node) -> Flowing:
        weights = node.layer_weights()
        output = self._output_of(node.layer_form(weights.weight.shape), node.inputs[0])
        key = self.architecture.layer_keys[output.source]
        if key in self.weights:
            raise Foreign(f"is a second {key}")
        self.weights[key] = weights
        return output

    def _output_of(self, operation: Operation, *inputs: Flowing) -> Flowing:
        """Return the output of an operation, if SceneSeg has that operation on these inputs."""
        place = place_after(operation, *(tensor.place for tensor in inputs))
        if place not in self.architecture.places:
            reason = "does not match the operation that SceneSeg has there"
            if isinstance(operation, LayerForm):
                reason += f": it is {tuple(operation)}"
            raise Foreign(reason)
        self._used_places.update(tensor.source for tensor in inputs)
        return Flowing(place)

    def _fold_batch_norm(self, node: Node) -> Flowing:
        tensor, *arrays = node.inputs
        key = self._layer_to_fold_into(tensor)
        epsilon = node.attributes.get("epsilon", BATCH_NORM_EPS)
        self.weights[key] = fold_batch_norm(self.weights[key], BatchNorm(*arrays), epsilon)
        return tensor

    def _fold_constant(self, node: Node) -> Flowing:
        """Fold an Add or a Mul with one number for each channel into the layer before it."""
        tensor = node.flowing[0]
        constant = node.constants[0]
        key = self._layer_to_fold_into(tensor)
        weight, bias = self.weights[key]
        # Broadcasting lines up the last axes: those of (N, C) for a linear layer, and else those of (N, C, H, W).
        along_channels = constant.shape[-1:] if LAYERS[key].kind == "linear" else constant.shape[-3:-2]
        if (constant.size,) != bias.shape or along_channels != bias.shape:
            raise Foreign(f"has a constant of shape {constant.shape}, which is not one for each channel")
        numbers = constant.ravel().astype(np.float64)
        if node.op == "Mul":
            self.weights[key] = LayerWeights(scaled_by_output(LAYERS[key], weight, numbers), bias * numbers)
        else:
            self.weights[key] = LayerWeights(weight, bias + numbers)
        return tensor

    def _layer_to_fold_into(self, tensor: Flowing) -> str:
        """Return the key of the layer whose bare output this is, if nothing else has used that output yet."""
        key = self.architecture.layer_keys.get(tensor.source)
        if key is None or not tensor.is_bare or tensor.source in self._used_places:
            raise Foreign("does not follow a layer directly, so it cannot be folded into one")
        return key
