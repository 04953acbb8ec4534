"""SceneSeg's weights from and to ONNX."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tt_sceneseg.errors import InputError
from tt_sceneseg.reference.config import BATCH_NORM_EPS, INPUT_HW, LAYERS
from tt_sceneseg.reference.parameters import LayerWeights, Weights, fold_batch_norm

KINDS = {"Conv": "conv", "ConvTranspose": "upsample", "Gemm": "linear", "MatMul": "linear"}
Signature = tuple[str, tuple[int, ...], int]  # kind, weight shape, stride


def read_onnx(path: Path) -> Weights:
    """Match the graph's layers with SceneSeg's, using no names: the exporter makes those up.

    Layers that share a signature all lie on one path through the network, and ONNX lists nodes in an order in which
    they can run. So the n-th node of a signature is the n-th such layer.
    """
    found = defaultdict(list)
    for signature, layer_weights in _weighted_nodes(onnx.load(str(path), format="protobuf").graph):
        found[signature].append(layer_weights)
    weights = {}
    for key, layer in LAYERS.items():
        candidates = found[layer.kind, layer.shape, layer.stride]
        if not candidates:
            raise InputError(f"its graph has no {layer.kind} of shape {layer.shape} for layer {key}")
        weights[key] = candidates.pop(0)
    for (kind, shape, _), spare in found.items():
        if spare:
            raise InputError(f"its graph has an extra {kind} of shape {shape}")
    return weights


def write_onnx(weights: Weights, path: Path) -> None:
    """Export the reference network with the settings of Autoware's export."""
    import torch

    from tt_sceneseg.reference.network import SceneSeg

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = (torch.zeros(1, 3, *INPUT_HW),)
        torch.onnx.export(
            SceneSeg(weights),
            example,
            path,
            input_names=["input"],
            output_names=["output"],
            opset_version=14,
            dynamo=False,
        )


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def _constants(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and "value" in _attributes(node):
            values[node.output[0]] = numpy_helper.to_array(_attributes(node)["value"])
        elif node.op_type in ("Identity", "Cast") and node.input[0] in values:  # the exporter shares equal tensors
            values[node.output[0]] = values[node.input[0]]
    return values


def _weighted_nodes(graph: onnx.GraphProto) -> Iterator[tuple[Signature, LayerWeights]]:
    constants = _constants(graph)
    reader = {name: node for node in graph.node for name in node.input}
    for node in graph.node:
        if node.op_type not in KINDS or node.input[1] not in constants:
            continue
        kind, attributes, after = KINDS[node.op_type], _attributes(node), reader.get(node.output[0])
        weight = constants[node.input[1]]
        if kind == "linear" and not attributes.get("transB"):
            weight = weight.T
        biases = [constants[name] for name in node.input[2:] if name]
        if node.op_type == "MatMul" and after is not None and after.op_type == "Add":
            biases = [constants[name] for name in after.input if name in constants]
        layer = LayerWeights(weight, biases[0].ravel() if biases else np.zeros(weight.shape[kind == "upsample"]))
        if after is not None and after.op_type == "BatchNormalization":
            scale, shift, mean, variance = (constants[name] for name in after.input[1:])
            layer = fold_batch_norm(
                layer, scale, shift, mean, variance, _attributes(after).get("epsilon", BATCH_NORM_EPS)
            )
        yield (kind, weight.shape, attributes.get("strides", [1])[0]), layer
