"""One core's share of the depthwise kernel under wolfpine's cost model, beside what the estimate gives it."""

import os

import numpy as np
from common import opened, print_heading, print_row
from framework.sim import simulator_dir

from tt_sceneseg.backends.base import Precision
from tt_sceneseg.cost import timing
from tt_sceneseg.program.instrument.inspection import Delays, inspecting
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel

SHARES = [(3, 1, (10, 20)), (5, 1, (10, 20)), (3, 2, (14, 80)), (5, 2, (20, 40))]  # kernel size, stride, input
os.environ.update(TT_METAL_SIMULATOR=str(simulator_dir("blackhole")), TT_SIM_COST_MODEL="1", TT_SIM_CYCLES_PER_POLL="4")
os.environ["TT_METAL_CORE_GRID_OVERRIDE_TODEPRECATE"] = "0,0"

with opened("sim") as backend:
    from tt_sceneseg.backends.ttnn_trace import Stopwatch

    stopwatch, rng = Stopwatch(backend.device), np.random.default_rng(0)
    print("16 channels on one core. Modelled cycles, not time on silicon")
    print_heading(["kernel", "stride", "input", "cost model", "estimate, without its launch"])
    for size, stride, hw in SHARES:
        kernel = DepthwiseKernel(
            rng.standard_normal((16, 1, size, size)), np.zeros(16), hw, stride, Precision("bfloat16", "bfloat16")
        )
        x = backend.upload(rng.standard_normal((1, 1, hw[0] * hw[1], 16), np.float32), "bfloat16", memory="l1")
        with inspecting(Delays(late=(), only_counts=True)) as inspection:
            kernel(x)
        with stopwatch.running():
            kernel(x)
        estimate = timing.columns([inspection.launches[0].work()], 1)["estimated_ns"] - timing.LAUNCH_NS
        print_row(
            f"{size} x {size}",
            stride,
            f"{hw[0]}x{hw[1]}",
            f"{stopwatch.clocks():,}",
            f"{estimate * timing.CLOCK_GHZ:,.0f}",
        )
