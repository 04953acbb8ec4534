"""Reads SceneSeg's weights from an ONNX file, and writes them to one."""

import warnings
from pathlib import Path

import onnx
import onnx.inliner
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from tt_sceneseg.reference.config import INPUT_HW, PUBLISHED
from tt_sceneseg.reference.onnx_graph import weights_of
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.system.errors import InputError, WrongFile

WORDS_OF_QUANTISED_OPS = ("Quantize", "Dequantize", "QLinear", "Integer", "QGemm")
AUTOWARE_OPSET = 14


def read_onnx(path: Path) -> Weights:
    """Read the weights from an ONNX file and the data files beside it."""
    model = _without_external_data(path)
    for node in model.graph.node:
        if any(word in node.op_type for word in WORDS_OF_QUANTISED_OPS):
            raise WrongFile(f"is quantised, as Autoware's INT8 file is (it has a {node.op_type} node); use {PUBLISHED}")
    for data_file in _data_files(model, path):
        if not data_file.is_file():
            raise WrongFile(f"keeps its tensors in {data_file}, which does not exist; copy that too")
    onnx.load_external_data_for_model(model, str(path.parent))
    if not model.graph.node:
        raise InputError("its graph is empty")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    return weights_of(model)


def data_files(path: Path) -> list[Path]:
    """Return the files beside an ONNX file in which it keeps tensors."""
    return _data_files(_without_external_data(path), path)


def _without_external_data(path: Path) -> onnx.ModelProto:
    return onnx.load(str(path), format="protobuf", load_external_data=False)


def _data_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    tensors = list(model.graph.initializer)
    tensors += [attribute.t for node in model.graph.node for attribute in node.attribute]
    locations = {ExternalDataInfo(tensor).location for tensor in tensors if uses_external_data(tensor)}
    return sorted({path.parent / location for location in locations})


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
            opset_version=AUTOWARE_OPSET,
            dynamo=False,
        )
