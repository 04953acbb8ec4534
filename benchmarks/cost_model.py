"""The SE variants under wolfpine's cost model, which charges for Tensix instructions and for memory latency."""

import argparse
import os

from common import opened, print_heading, print_row
from framework.sim import simulator_dir
from support import seeded_context
from support.in_process import trials

from tt_sceneseg.probes import se
from tt_sceneseg.tt.layers import Linear
from tt_sceneseg.tt.stock.se import PlainSE

VARIANTS = ["plain", "kernel", "exact"]  # stock needs ttnn.add, which stops wolfpine


class OneCorePlain(se.RandomSE):
    """wolfpine never finishes a stock matmul on several cores. One tile of each layer's output is a lower bound."""

    def plain(self, backend):
        fc1, fc2 = self.layers
        return PlainSE(Linear(fc1.weight[:32], fc1.bias[:32]), Linear(fc2.weight[:32, :32], fc2.bias[:32]))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("channels", type=int, nargs="*", default=[32, 96, 240, 1152])
shapes = [shape for shape in se.SHAPES if shape[0] in parser.parse_args().channels]
# The clock also runs for each message from the host, so that is kept short.
os.environ.update(TT_METAL_SIMULATOR=str(simulator_dir("blackhole")), TT_SIM_COST_MODEL="1", TT_SIM_CYCLES_PER_POLL="4")

run = seeded_context("sim")
with opened("sim") as backend:
    from tt_sceneseg.backends.ttnn_trace import Stopwatch

    stopwatch = Stopwatch(backend.device)
    print("Modelled cycles, not time on silicon")
    print_heading(["case", "plain, at least", *VARIANTS[1:], "plain / kernel, at least"])
    for shape in shapes:
        case, cycles = OneCorePlain(run, *shape), {}
        for variant, trial in trials(run, case, *VARIANTS, backend=backend).items():
            output = backend.download(trial.run())
            assert variant == "plain" or trial.error_problem(output, trial.reference) is None
            with stopwatch.running():
                trial.run()
            cycles[variant] = stopwatch.clocks()
        print_row(case.id, *map("{:,}".format, cycles.values()), f"{cycles['plain'] / cycles['kernel']:.2f}")
