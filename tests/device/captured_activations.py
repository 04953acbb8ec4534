"""Captures stock ops with activations, and saves the vector cycles of each program that could apply one."""

import json
from pathlib import Path

import numpy as np
import torch

from tt_sceneseg.hardware import device

ARITHMETIC = ("Unary", "BinaryNg", "Matmul", "Conv2d")

if __name__ == "__main__":
    opened = device.open_device()
    import ttnn

    from tt_sceneseg.backends.ttnn_device import TtnnBackend
    from tt_sceneseg.backends.ttnn_forms import unary_op

    backend = TtnnBackend(opened)
    x = backend.upload(np.zeros((64, 64), np.float32), "bfloat16")
    image = backend.upload(np.zeros((1, 1, 64, 32), np.float32), "bfloat16", "row_major")
    calls = {
        "two unary ops": lambda: ttnn.gelu(ttnn.gelu(x), fast_and_approximate_mode=True),
        "mode": lambda: ttnn.sigmoid(x, mode=ttnn.SigmoidMode.FastApproximate),
        "variant": lambda: ttnn.gelu(x, variant=ttnn.GeluVariant.FastLut),
        "chain": lambda: ttnn.unary_chain(x, [unary_op("silu"), unary_op("gelu", fast=True)]),
        "binary": lambda: backend.add(x, x, "gelu"),
        "unfused": lambda: ttnn.linear(x, x, activation="gelu"),
        "fused": lambda: ttnn.linear(x, x, activation="gelu_approx", core_grid=ttnn.CoreGrid(x=2, y=2)),
        "program config": lambda: backend.linear(x, x, activation="sigmoid"),
        "conv": lambda: ttnn.conv2d(
            input_tensor=image,
            weight_tensor=ttnn.from_torch(torch.zeros(32, 32, 3, 3), dtype=ttnn.bfloat16),
            device=opened,
            in_channels=32,
            out_channels=32,
            batch_size=1,
            input_height=8,
            input_width=8,
            kernel_size=(3, 3),
            padding=(1, 1),
            conv_config=ttnn.Conv2dConfig(activation=unary_op("silu")),
        ),
    }
    cycles = {
        name: [(work.op, work.vector_cycles) for work in backend.capture(call).work([]) if work.op in ARITHMETIC]
        for name, call in calls.items()
    }
    Path("cycles.json").write_text(json.dumps(cycles))
    device.close_device(opened)
