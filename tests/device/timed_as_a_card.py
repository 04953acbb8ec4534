"""Time one kernel as a card at 1,350 MHz would, and in the simulator's clocks."""

import json
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from support import seeded_context

from tt_sceneseg.hardware import card, device, target
from tt_sceneseg.probes import se
from tt_sceneseg.runtime import profile
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.worker import timer
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.trial import Trial

if __name__ == "__main__":
    opened, context = device.open_device(), seeded_context("sim")
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    card.clock_mhz = lambda address: 1350
    backend, data = TtnnBackend(opened), CaseData(context, se.RandomSE(context, 96, 4))
    trials = [Trial(each, backend, data, "kernel") for each in (target.Card(), target.Ttsim())]
    as_card, simulated = (timer.time_side_by_side([trial]) for trial in trials)
    block = profile.block_time(target.Card(), backend, lambda: FeatureMap(trials[0].rerun(), (1, 1)))
    found = {"card": as_card.times["kernel"], "host": as_card.host_times["kernel"], "clocks": simulated.times["kernel"]}
    Path("times.json").write_text(json.dumps(found | {"block": block}))
    os._exit(0)
