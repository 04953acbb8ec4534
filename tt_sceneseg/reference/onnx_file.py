"""SceneSeg's weights from and to ONNX."""

import warnings
from pathlib import Path

import onnx
import onnx.inliner
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from tt_sceneseg.reference.config import INPUT_HW, PUBLISHED
from tt_sceneseg.reference.onnx_graph import weights_of
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.system.errors import InputError, WrongFile

QUANTISED = ("Quantize", "Dequantize", "QLinear", "Integer", "QGemm")


def read_onnx(path: Path) -> Weights:
    model = onnx.load(str(path), format="protobuf", load_external_data=False)
    if node := next((node for node in model.graph.node if any(word in node.op_type for word in QUANTISED)), None):
        raise WrongFile(f"is quantised, as Autoware's INT8 file is (it has a {node.op_type} node); use {PUBLISHED}")
    for data in _data_files(model, path):
        if not data.is_file():
            raise WrongFile(f"keeps its tensors in {data}, which does not exist; copy that too")
    onnx.load_external_data_for_model(model, str(path.parent))
    if not model.graph.node:
        raise InputError("its graph is empty")
    return weights_of(onnx.inliner.inline_local_functions(model) if model.functions else model)


def data_files(path: Path) -> list[Path]:
    """The files beside it in which it keeps tensors."""
    return _data_files(onnx.load(str(path), format="protobuf", load_external_data=False), path)


def _data_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    tensors = [*model.graph.initializer, *(each.t for node in model.graph.node for each in node.attribute)]
    return sorted({path.parent / ExternalDataInfo(each).location for each in tensors if uses_external_data(each)})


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
