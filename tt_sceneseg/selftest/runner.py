"""`tt-sceneseg selftest`: each wrong kernel through the worker and the checks of a real run. It stores no results."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness.listing import list_jobs
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.supplies import Supplies
from tt_sceneseg.probes.supplier import SCENESEG
from tt_sceneseg.results.render.wording import Table
from tt_sceneseg.selftest.defects import RIGHT
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import LOOK_FOR_A_REGISTER_CALL, LOOK_FOR_AN_INIT, Job, Probe, Request, Step

# Other people's acceptance tests, each with the column that says whether it lets a kernel through.
USUAL_TESTS = {"hand-run scripts": "passes_scripts", "PCC 0.99": "passes_pcc", "allclose 1e-2": "passes_allclose"}
WORDS = {True: "missed", False: "caught", None: "-"}
MISSED = "MISSED"
STOPPED = "the simulator stops, and the reason names the kind of call"
# The wrong kernels that can stop ttsim before any check judges them, each with the advice that names its mistake.
RIGHT_ADVICE = {
    "no start-up call": LOOK_FOR_AN_INIT,
    "packer does not wait for the registers": LOOK_FOR_A_REGISTER_CALL,
}


def selftest(backend: str, index: int, weights: str, say: Callable[[str], None]) -> list[Table]:
    """Run the wrong kernels, and on a device the races. Returns a table for each.

    One that only crashes is MISSED, since that shows nothing of the checks, unless the reason names its mistake.
    """
    options = Options.of(backend=backend, device=index, weights=weights)
    target = choose_target(backend, index)
    if not target.has_traces:
        raise InputError("selftest needs traces and stock ops, so fast dispatch; use ttsim, a card or cpu")
    supplies = Supplies(SCENESEG, target.name, options)
    with tempfile.TemporaryDirectory() as folder, Supervisor(target, supplies, Path(folder), None, say) as supervisor:

        def tried(name: str) -> Iterator[tuple[str, Outcome]]:
            probe = Probe(name, str(Path(__file__).with_name(f"{name}.py")))  # as a file, it gets a worker of its own
            return _wrong_ones(supervisor, list_jobs([probe], target, supplies, options), say)

        wrong = [_row_of_wrong_kernel(*result) for result in tried("wrong_kernels")]
        tables = [(["wrong kernel", "caught by", *USUAL_TESTS], wrong)]
        if target.on_device:
            races = [_row_of_race(*result) for result in tried("racy_kernels")]
            tables.append((["race", "what `races` says", "seen by another check"], races))
    return tables


def _wrong_ones(supervisor: Supervisor, jobs: list[Job], say: Callable[[str], None]) -> Iterator[tuple[str, Outcome]]:
    """Check each job, and yield what was found of the wrong kernels.

    The right ones run first, and must pass. A wrong one may leave the device in any state.
    """
    for job in sorted(jobs, key=lambda job: not job.case.startswith(RIGHT)):
        if job.listing_faults:
            raise InputError(f"the kernels of the selftest could not be listed: {job.listing_faults[-1]}")
        # The last variant is the wrong one. It runs alone, so that it cannot be caught by being held against stock.
        *_, variant = job.promises
        outcome = supervisor.attempt(Request(job, Step.EXECUTE, (variant,)))
        if outcome.passed and not job.case.startswith(RIGHT):  # the output of its timed calls is the last check
            timing = supervisor.attempt(Request(job, Step.TIMING, (variant,)))
            outcome = replace(timing, measurement=outcome.measurement + timing.measurement)
        say(f"{job.case}: {', '.join(outcome.measurement.problems) or outcome.fault or 'passed'}")
        if outcome.fault and outcome.fault.may_have_harmed_the_device:
            supervisor.recover(outcome.fault)
        if supervisor.lost:
            raise InputError(supervisor.lost)
        if not job.case.startswith(RIGHT):
            yield job.case, outcome
        elif not outcome.passed:
            raise InputError(f"the {job.case} kernel fails, so catching wrong ones proves nothing: {outcome.reason}")


def _row_of_wrong_kernel(name: str, outcome: Outcome) -> list[str]:
    measurement = outcome.measurement
    by_usual_tests = [WORDS[measurement.own_columns.get(column)] for column in USUAL_TESTS.values()]
    return [name, ", ".join(measurement.problems) or _without_a_check(name, outcome), *by_usual_tests]


def _row_of_race(name: str, outcome: Outcome) -> list[str]:
    measurement = outcome.measurement
    cause, _, _where = measurement.problems.get("races", _without_a_check(name, outcome)).partition("; ")
    return [name, cause, "yes" if len(measurement.problems) > 1 else "no"]


def _without_a_check(name: str, outcome: Outcome) -> str:
    """Give the verdict on a wrong kernel that no check has caught."""
    is_named = name in RIGHT_ADVICE and RIGHT_ADVICE[name] in str(outcome.fault)
    return STOPPED if is_named else MISSED
