"""`tt-sceneseg selftest`: each wrong kernel through the worker and the checks of a real run. It stores no results."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from tt_sceneseg.contract.case import Context
from tt_sceneseg.errors import InputError
from tt_sceneseg.execution.messages import Probe, Request, Step
from tt_sceneseg.harness.plan import checked_weights
from tt_sceneseg.harness.selection import list_jobs
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.selftest import wrong_kernels
from tt_sceneseg.target import choose_target

HEADINGS = ["wrong kernel", "caught by", "hand-run scripts", "PCC 0.99", "allclose 1e-2"]
YARDSTICKS = ["passes_scripts", "passes_pcc", "passes_allclose"]
WORDS = {True: "missed", False: "caught", None: "-"}


def selftest(backend: str, index: int, weights: str, say: Callable[[str], None]) -> list[list[str]]:
    """A row of HEADINGS for each wrong kernel. One that only crashes is MISSED: it shows nothing about the checks."""
    target = choose_target(backend, index)
    if not target.has_traces:
        raise InputError("selftest needs traces and stock ops, so fast dispatch; use ttsim, a card or cpu")
    context = Context(target.name, 0, "bgr", checked_weights(weights).path, ())
    jobs = list_jobs([Probe("selftest", "selftest", wrong_kernels.__name__)], target, context)
    rows = []
    with tempfile.TemporaryDirectory() as folder, Supervisor(target, context, Path(folder), None, say) as supervisor:
        for job in sorted(jobs, key=lambda job: not job.case.startswith(wrong_kernels.RIGHT)):
            # The last variant is the wrong one. It runs alone, so that it cannot be caught by comparison with stock.
            outcome = supervisor.attempt(Request(job, Step.EXECUTE, (list(job.promises)[-1],)))
            caught = ", ".join(outcome.measurement.problems)
            say(f"{job.case}: {caught or outcome.fault or 'passed'}")
            if outcome.fault and outcome.fault.may_have_harmed_the_device:
                supervisor.recover(outcome.fault)
            if supervisor.lost:
                raise InputError(supervisor.lost)
            if not job.case.startswith(wrong_kernels.RIGHT):
                others = (WORDS[outcome.measurement.own_columns.get(name)] for name in YARDSTICKS)
                rows.append([job.case, caught or "MISSED", *others])
            elif not outcome.passed:
                raise InputError(
                    f"the {job.case} kernel fails, so catching wrong ones proves nothing: {outcome.reason}"
                )
    return rows
