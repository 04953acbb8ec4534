"""The activations of stock ops are found in a real graph capture. Nothing is computed."""

import json
from pathlib import Path

import pytest
from support.simulators import python

from tt_sceneseg.cost.activations import tile_cycles


def cycles(*functions, tiles=4, in_float32=False):
    return tiles * tile_cycles(functions, in_float32)


@pytest.mark.ttsim
def test_each_way_to_ask_for_an_activation_is_counted(simulator, tmp_path):
    python(tmp_path, Path(__file__).with_name("captured_activations.py"))
    assert json.loads((tmp_path / "cycles.json").read_text()) == {
        "two unary ops": [["Unary", cycles("GELU")], ["Unary", cycles("GELU_APPROX")]],
        "mode": [["Unary", cycles("SIGMOID_APPROX")]],
        "variant": [["Unary", cycles("GELU_APPROX")]],
        "chain": [["Unary", cycles("SILU", "GELU_APPROX")]],
        "binary": [["BinaryNg", cycles("GELU")]],
        "unfused": [["Matmul", 0], ["Unary", cycles("GELU")]],
        "fused": [["Matmul", cycles("GELU_APPROX")]],
        "program config": [["Matmul", cycles("SIGMOID", in_float32=True)]],
        "conv": [["Conv2d", cycles("SILU", tiles=2)]],
    }
