"""What each graph rewrite does to TtSceneSeg: on the whole frame, or on a simulator its first stages."""

import argparse
from statistics import median

import numpy as np
from common import KNOBS, opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.tt.model import TtSceneSeg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--backend", default="auto")
name = choose_target(parser.parse_args().backend).name
run = seeded_context(name)
hw, until = ((64, 128), "mbconv02") if name == "sim" else ((320, 640), "decoder4")
with opened(name) as backend:
    frame = backend.upload(row_pages(run.samples[0].image.pixels[: hw[0], : hw[1]]), "uint8", "row_major")
    print_heading(["knob", "time over none", "largest change, of the range", "programs"])
    baseline = None
    for label, knobs in KNOBS.items():
        model = TtSceneSeg(run.weights, input_hw=hw, **knobs)

        def call(model=model):
            return model(frame, until).tensor

        output = backend.download(call())
        trace, captured = backend.trace(call, calls=1, clocked=True), backend.capture(call)
        time = median(trace.time().ticks for _ in range(1 if name == "sim" else 3))
        trace.release()
        baseline = baseline or (time, output)
        programs = len(captured.launches) if captured else ""
        print_row(
            label,
            f"{time / baseline[0]:.2f}",
            f"{np.abs(output - baseline[1]).max() / np.abs(output).max():.0e}",
            programs,
        )
        del trace
