"""Times the float32 frame on `cpu` with its decoder folded and not. Each round times both."""

import time
from statistics import median

import torch
from common import print_heading, print_row
from support import seeded_context

from tt_sceneseg.tt.model import TtSceneSeg

ROUNDS = 5


def seconds_of(model, frame):
    start = time.perf_counter()
    model(frame)
    return time.perf_counter() - start


def main():
    torch.set_grad_enabled(False)
    context = seeded_context("cpu")
    frame = context.samples[0].image.device_input()
    unfolded = TtSceneSeg(context.weights)
    folded = TtSceneSeg(context.weights, fold=True)

    # These first calls also prepare the weights, which must not be timed.
    unfolded_logits = unfolded(frame).tensor
    folded_logits = folded(frame).tensor
    difference = (unfolded_logits - folded_logits).abs().max() / unfolded_logits.abs().max()

    ratios = [seconds_of(unfolded, frame) / seconds_of(folded, frame) for _ in range(ROUNDS)]
    print_heading(["times as fast", "largest difference, of the range"])
    print_row(f"{median(ratios):.2f}", f"{difference:.1e}")


if __name__ == "__main__":
    main()
