"""`tt-sceneseg selftest`: each wrong kernel through the worker and the checks of a real run. It stores no results."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tt_sceneseg.contract.case import Context
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness.agenda import checked_weights
from tt_sceneseg.harness.selection import list_jobs
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.results.render.wording import Table
from tt_sceneseg.selftest.defects import RIGHT
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Measurement, Probe, Request, Step

YARDSTICKS = {"hand-run scripts": "passes_scripts", "PCC 0.99": "passes_pcc", "allclose 1e-2": "passes_allclose"}
WORDS = {True: "missed", False: "caught", None: "-"}
MISSED = "MISSED"


def selftest(backend: str, index: int, weights: str, say: Callable[[str], None]) -> list[Table]:
    """The wrong kernels, and on a device the races. One that only crashes is MISSED: it shows nothing of the checks."""
    target = choose_target(backend, index)
    if not target.has_traces:
        raise InputError("selftest needs traces and stock ops, so fast dispatch; use ttsim, a card or cpu")
    context = Context(target.name, 0, "bgr", checked_weights(weights).path, ())
    with tempfile.TemporaryDirectory() as folder, Supervisor(target, context, Path(folder), None, say) as supervisor:

        def tried(name: str) -> Iterator[tuple[str, Measurement]]:
            probe = Probe(name, str(Path(__file__).with_name(f"{name}.py")))  # as a file, it gets a worker of its own
            return _wrong_ones(supervisor, list_jobs([probe], target, context), say)

        wrong = [
            [name, ", ".join(found.problems) or MISSED, *(WORDS[found.own_columns.get(x)] for x in YARDSTICKS.values())]
            for name, found in tried("wrong_kernels")
        ]
        tables = [(["wrong kernel", "caught by", *YARDSTICKS], wrong)]
        if target.on_device:
            races = [
                [
                    name,
                    found.problems.get("races", MISSED).partition("; ")[0],
                    "yes" if len(found.problems) > 1 else "no",
                ]
                for name, found in tried("racy_kernels")
            ]
            tables.append((["race", "what `races` says", "seen by another check"], races))
    return tables


def _wrong_ones(
    supervisor: Supervisor, jobs: list[Job], say: Callable[[str], None]
) -> Iterator[tuple[str, Measurement]]:
    """The right ones run first, and must pass. A wrong one may leave the device in any state."""
    for job in sorted(jobs, key=lambda job: not job.case.startswith(RIGHT)):
        # The last variant is the wrong one. It runs alone, so that it cannot be caught by comparison with stock.
        outcome = supervisor.attempt(Request(job, Step.EXECUTE, (list(job.promises)[-1],)))
        say(f"{job.case}: {', '.join(outcome.measurement.problems) or outcome.fault or 'passed'}")
        if outcome.fault and outcome.fault.may_have_harmed_the_device:
            supervisor.recover(outcome.fault)
        if supervisor.lost:
            raise InputError(supervisor.lost)
        if not job.case.startswith(RIGHT):
            yield job.case, outcome.measurement
        elif not outcome.passed:
            raise InputError(f"the {job.case} kernel fails, so catching wrong ones proves nothing: {outcome.reason}")
