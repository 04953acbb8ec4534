"""Times the SE variants under wolfpine's cost model, which charges for Tensix instructions and memory latency."""

import argparse

from common import opened, print_heading, print_row, use_cost_model
from support import seeded_context
from support.in_process import trials

from tt_sceneseg.hardware.formats import TILE
from tt_sceneseg.probes import se
from tt_sceneseg.tt.layers import Linear
from tt_sceneseg.tt.stock.se import PlainSE

VARIANTS = ["plain", "kernel", "exact"]  # stock needs ttnn.add, which stops wolfpine


class OneCorePlain(se.RandomSE):
    """Cuts `plain` down to one tile of each layer's output, which gives a lower bound of its time.

    wolfpine never finishes a stock matmul on several cores.
    """

    def plain(self, backend):
        fc1, fc2 = self.layers
        small_fc1 = Linear(fc1.weight[:TILE], fc1.bias[:TILE])
        small_fc2 = Linear(fc2.weight[:TILE, :TILE], fc2.bias[:TILE])
        return PlainSE(small_fc1, small_fc2)


def cycles_by_variant(context, case, backend, stopwatch):
    """Call each variant once to compile and check it, and once more under the stopwatch."""
    cycles = {}
    for variant, trial in trials(context, case, *VARIANTS, backend=backend).items():
        output = backend.download(trial.run())
        if variant != "plain":  # it was cut down, so its output is not the reference's
            assert trial.error_problem(output, trial.reference) is None
        with stopwatch.running():
            trial.run()
        cycles[variant] = stopwatch.clocks()
    return cycles


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("channels", type=int, nargs="*", default=[32, 96, 240, 1152])
    chosen_channels = parser.parse_args().channels
    use_cost_model()
    context = seeded_context("sim")
    with opened("sim") as backend:
        from tt_sceneseg.backends.ttnn_trace import Stopwatch

        stopwatch = Stopwatch(backend.device)
        print("Modelled cycles, not time on silicon")
        print_heading(["case", "plain, at least", "kernel", "exact", "plain / kernel, at least"])
        for channels, squeeze in se.SHAPES:
            if channels not in chosen_channels:
                continue
            case = OneCorePlain(context, channels, squeeze)
            cycles = cycles_by_variant(context, case, backend, stopwatch)
            counts = [f"{cycles[variant]:,}" for variant in VARIANTS]
            print_row(case.id, *counts, f"{cycles['plain'] / cycles['kernel']:.2f}")


if __name__ == "__main__":
    main()
