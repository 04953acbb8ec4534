"""Gives the full-size work and the error of the encoder's 16 blocks: fused as in `fast`, and on stock ops."""

import math
from dataclasses import replace
from itertools import takewhile
from unittest.mock import Mock

import numpy as np
import pandas as pd
import torch
from common import opened, print_heading, print_row
from support import context_with

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes.blocks import EncoderBlock
from tt_sceneseg.reference.config import ENCODER
from tt_sceneseg.runtime import profile
from tt_sceneseg.tt.stock import plain

BF16_BYTES = 2
PLAIN_AT_HIFI2 = dict.fromkeys(plain.PLAN, replace(plain.PRECISION, fidelity="HiFi2"))
# The arguments of TtSceneSeg for each row of the table.
FORMS = {
    "`fast`": {"preset": "fast"},
    "`plain`": {"preset": plain.PLAN, "slots": plain.SLOTS},
    "`plain` at HiFi2": {"preset": PLAIN_AT_HIFI2, "slots": plain.SLOTS},
}


def emulated_error(case, form):
    """Give a block's RMS error with a device's rounding, as a fraction of the reference's RMS."""
    (x,) = case.inputs(None)
    host = EmulatedBackend()
    with emulating(host):
        run_block = case.model(**form)
        output = host.download(run_block(torch.tensor(x, dtype=torch.float32)))
    reference = case.reference(x)
    return np.linalg.norm(output - reference) / np.linalg.norm(reference)


def count_values(case):
    """Count the values in a block's input, weights and output."""
    (x,) = case.inputs(None)
    layers = case.block.layers
    parameters = sum(math.prod(layer.shape) + layer.outputs for layer in layers.values())
    outputs = math.prod(case.output_hw) * layers["project"].outputs
    return x.size + parameters + outputs


def encoder_programs(target, backend, context, form):
    """Profile the frame as far as its 16 blocks go, and give a row for each of their programs."""
    rows = profile.rows(target, backend, context, Mock(), **form)
    before_top = takewhile(lambda row: row["block"] != "top", rows)
    return pd.DataFrame(before_top).query("block != 'stem'")


def main():
    target = choose_target()
    context = context_with("imagenet", target.name)
    cases = [EncoderBlock(context, block, whole=True) for block in ENCODER if block.kind == "mbconv"]
    megabytes = BF16_BYTES * sum(map(count_values, cases)) / 1e6
    print(f"The blocks' inputs, weights and outputs are {megabytes:.1f} MB in bf16.")
    print_heading(["form", "programs", "G multiply-adds", "MB of DRAM", "estimated µs", "emulated RMS error"])
    with opened(target.name) as backend:
        for label, form in FORMS.items():
            programs = encoder_programs(target, backend, context, form)
            error = np.mean([emulated_error(case, form) for case in cases])
            print_row(
                label,
                len(programs),
                f"{programs['macs'].sum() / 1e9:,.1f}",
                f"{programs['dram_bytes'].sum() / 1e6:,.1f}",
                f"{programs['estimated_ns'].sum() / 1e3:,.1f}",
                f"{error:.2%}",
            )


if __name__ == "__main__":
    main()
