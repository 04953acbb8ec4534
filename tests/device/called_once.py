"""Call each kernel of a probe file once, and save what is wrong with its output. wolfpine is too slow for more."""

import json
import os
import runpy
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent))

from support import seeded_context
from support.in_process import trials

from tt_sceneseg.hardware.device import close_device, open_device

if __name__ == "__main__":
    device, context, problems = open_device(), seeded_context("sim"), {}
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    for case in runpy.run_path(sys.argv[1])["cases"](context):
        trial = trials(context, case, "kernel", backend=TtnnBackend(device))["kernel"]
        output = trial.download(trial.call(*trial.upload(trial.arrays, padding=float("nan"))))
        problems[case.id] = trial.error_problem(output, trial.reference)
    Path("problems.json").write_text(json.dumps(problems))
    close_device(device)
    os._exit(0)
