"""`tt-sceneseg selftest`: each wrong kernel through the worker and the checks of a real run. It stores no results."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from tt_sceneseg import device
from tt_sceneseg.errors import InputError
from tt_sceneseg.harness.plan import TASK_S
from tt_sceneseg.harness.rig import Rig
from tt_sceneseg.harness.wire import Request
from tt_sceneseg.harness.worker_process import Fault
from tt_sceneseg.probes.case import Context
from tt_sceneseg.probes.loader import Probe
from tt_sceneseg.reference import assets, weights
from tt_sceneseg.selftest import wrong_kernels

HEADINGS = ["wrong kernel", "caught by", "hand-run scripts", "PCC 0.99", "allclose 1e-2"]
YARDSTICKS = ["passes_scripts", "passes_pcc", "passes_allclose"]


def selftest(backend: str, index: int, weights_choice: str, say: Callable[[str], None]) -> list[list[str]]:
    """A row of HEADINGS for each wrong kernel. One that crashes is MISSED: it has shown nothing about the checks."""
    backend, found = device.choose_backend(backend, index), assets.find_weights(weights_choice)
    weights.load_weights(found.path)
    if backend == "sim" and device.is_wolfpine():
        raise InputError("selftest needs traces and stock ops, which wolfpine lacks; use ttsim, a card or cpu")
    context, probe = Context(backend, 0, "bgr", found.path, ()), Probe.find(wrong_kernels.__file__)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(backend, index, Path(folder), None, "selftest", say)
        try:
            for case in probe.cases(context):
                request = Request("execute", context, probe, case.id, (list(case.promises())[-1],))
                try:
                    result = rig.ask(request, TASK_S)
                    problems, columns = result.problems, result.columns
                    say(f"{case.id}: {', '.join(problems) or 'passed'}")
                except Fault as fault:
                    say(f"{case.id}: {fault.kind}: {fault}")
                    rig.recover(fault)
                    problems, columns = {}, {}
                if not case.id.startswith(wrong_kernels.RIGHT):
                    others = ({True: "missed", False: "caught", None: "-"}[columns.get(name)] for name in YARDSTICKS)
                    rows.append([case.id, ", ".join(problems) or "MISSED", *others])
                elif problems or not columns:
                    raise InputError(
                        f"the {case.id} kernel fails here, so catching wrong ones would prove nothing: {problems}"
                    )
                if rig.lost:
                    raise InputError(rig.lost)
        finally:
            rig.close(gently=True)
    return rows
