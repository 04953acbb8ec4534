"""The encoder's 16 blocks, fused as in `fast` and on stock ops as `plain`: work at full size, and error."""

import math
from dataclasses import replace
from itertools import takewhile
from unittest.mock import Mock

import numpy as np
import pandas as pd
import torch
from common import opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.backends import emulating
from tt_sceneseg.backends.emulated import EmulatedBackend
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes.blocks import EncoderBlock
from tt_sceneseg.reference.config import ENCODER
from tt_sceneseg.runtime import profile
from tt_sceneseg.tt.stock import plain

FORMS = {
    "`fast`": {"preset": "fast"},
    "`plain`": {"preset": plain.PLAN, "slots": plain.SLOTS},
    "`plain` at HiFi2": {
        "preset": dict.fromkeys(plain.PLAN, replace(plain.PRECISION, fidelity="HiFi2")),
        "slots": plain.SLOTS,
    },
}


def emulated_error(case, form):
    (x,) = case.inputs(None)
    with emulating(host := EmulatedBackend()):
        output, reference = host.download(case.model(**form)(torch.tensor(x, dtype=torch.float32))), case.reference(x)
    return np.linalg.norm(output - reference) / np.linalg.norm(reference)


def values_of(case):
    layers = case.block.layers.values()
    maps = case.inputs(None)[0].size + math.prod(case.output_hw) * case.block.layers["project"].outputs
    return maps + sum(math.prod(layer.shape) + layer.outputs for layer in layers)


target = choose_target()
run = seeded_context(target.name)
cases = [EncoderBlock(run, block, whole=True) for block in ENCODER if block.kind == "mbconv"]
print(f"The blocks' inputs, weights and outputs are {2 * sum(map(values_of, cases)) / 1e6:.1f} MB in bf16.")
print_heading(["form", "programs", "G multiply-adds", "MB of DRAM", "estimated µs", "emulated RMS error"])
with opened(target.name) as backend:
    for name, form in FORMS.items():
        rows = takewhile(lambda row: row["block"] != "top", profile.rows(target, backend, run, Mock(), **form))
        programs = pd.DataFrame(rows).query("block != 'stem'")
        total = programs[["macs", "dram_bytes", "estimated_ns"]].sum() / [1e9, 1e6, 1e3]
        error = np.mean([emulated_error(case, form) for case in cases])
        print_row(name, len(programs), *map("{:,.1f}".format, total), f"{error:.2%}")
