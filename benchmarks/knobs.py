"""Shows what each graph rewrite does to TtSceneSeg: on the whole frame, or on a simulator on its first blocks."""

import argparse
from statistics import median
from typing import NamedTuple

import numpy as np
from common import KNOBS, opened, print_heading, print_row
from support import seeded_context

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.tt.model import TtSceneSeg


class Extent(NamedTuple):
    """How much of the model runs, and how often it is timed."""

    hw: tuple[int, int]
    last_block: str
    samples: int


WHOLE = Extent((320, 640), "decoder4", samples=3)
SIMULATED = Extent((64, 128), "mbconv02", samples=1)


class Figures(NamedTuple):
    time: float
    output: np.ndarray
    programs: int | None  # only a device counts them


def measure(backend, model, frame, extent):
    def call():
        return model(frame, extent.last_block).tensor

    output = backend.download(call())
    trace = backend.trace(call, calls=1, clocked=True)
    captured = backend.capture(call)
    time = median(trace.time().ticks for _ in range(extent.samples))
    trace.release()
    return Figures(time, output, len(captured.launches) if captured else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    target = choose_target(parser.parse_args().backend)
    context = seeded_context(target.name)
    extent = SIMULATED if target.simulated else WHOLE
    height, width = extent.hw
    pixels = context.samples[0].image.pixels[:height, :width]
    with opened(target.name) as backend:
        frame = backend.upload(row_pages(pixels), "uint8", "row_major")
        print_heading(["knob", "time over none", "largest change, of the range", "programs"])
        measured = {}
        for label, knobs in KNOBS.items():
            figures = measure(backend, TtSceneSeg(context.weights, input_hw=extent.hw, **knobs), frame, extent)
            measured[label] = figures
            baseline = measured["none"]
            change = np.abs(figures.output - baseline.output).max() / np.abs(figures.output).max()
            print_row(label, f"{figures.time / baseline.time:.2f}", f"{change:.0e}", figures.programs or "")


if __name__ == "__main__":
    main()
