"""Times one core's part of the depthwise kernel under wolfpine's cost model, and sets the estimate beside it."""

from typing import NamedTuple

import numpy as np
from common import opened, print_heading, print_row, use_cost_model, use_grid

from tt_sceneseg.backends.base import Precision
from tt_sceneseg.cost import timing
from tt_sceneseg.program.inspection.inspector import count_work
from tt_sceneseg.program.launches import intercepting
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel

CHANNELS = 16  # that one core works on
BF16 = Precision("bfloat16", "bfloat16")


class Band(NamedTuple):
    """The work of one core."""

    kernel_size: int
    stride: int
    hw: tuple[int, int]  # of the input


BANDS = [Band(3, 1, (10, 20)), Band(5, 1, (10, 20)), Band(3, 2, (14, 80)), Band(5, 2, (20, 40))]


def estimated_cycles(kernel, x):
    """Count one call's work, and give the estimate for it on one core, without its launch."""
    counted = []
    with intercepting(lambda launch: counted.append(count_work(launch))):
        kernel(x)
    estimated_ns = timing.columns(counted, 1)["estimated_ns"]
    return (estimated_ns - timing.LAUNCH_NS) * timing.CLOCK_GHZ


def main():
    use_cost_model()
    use_grid(1, 1)
    rng = np.random.default_rng(0)
    with opened("sim") as backend:
        from tt_sceneseg.backends.ttnn_trace import Stopwatch

        stopwatch = Stopwatch(backend.device)
        print(f"{CHANNELS} channels on one core. Modelled cycles, not time on silicon")
        print_heading(["kernel", "stride", "input", "cost model", "estimate, without its launch"])
        for size, stride, (height, width) in BANDS:
            weight = rng.standard_normal((CHANNELS, 1, size, size))
            kernel = DepthwiseKernel(weight, np.zeros(CHANNELS), (height, width), stride, BF16)
            pixels = rng.standard_normal((1, 1, height * width, CHANNELS), np.float32)
            x = backend.upload(pixels, "bfloat16", memory="l1")
            estimate = estimated_cycles(kernel, x)
            with stopwatch.running():
                kernel(x)
            print_row(f"{size} x {size}", stride, f"{height}x{width}", f"{stopwatch.clocks():,}", f"{estimate:,.0f}")


if __name__ == "__main__":
    main()
