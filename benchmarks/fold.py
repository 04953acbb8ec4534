"""The float32 frame on `cpu` with its decoder folded and not, taking turns."""

import time
from statistics import median

import torch
from common import print_heading, print_row
from support import seeded_context

from tt_sceneseg.tt.model import TtSceneSeg

torch.set_grad_enabled(False)
run = seeded_context("cpu")
frame, models = run.samples[0].image.device_input(), [TtSceneSeg(run.weights, fold=each) for each in (False, True)]
(whole, folded), ratios = (model(frame).tensor for model in models), []
for _ in range(5):
    stamps = [time.perf_counter()]
    for model in models:
        model(frame)
        stamps.append(time.perf_counter())
    ratios.append((stamps[1] - stamps[0]) / (stamps[2] - stamps[1]))
print_heading(["times as fast", "largest difference, of the range"])
print_row(f"{median(ratios):.2f}", f"{(whole - folded).abs().max() / whole.abs().max():.1e}")
