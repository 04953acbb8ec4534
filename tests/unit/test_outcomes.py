"""From outcomes to what may still run, and to rows."""

from dataclasses import replace
from datetime import datetime, timezone

import numpy as np
import pytest

from tt_sceneseg.contract.promise import Promise
from tt_sceneseg.harness import selection, standing
from tt_sceneseg.harness.holding_back import CompileErrors, holds_back
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.outcome import Outcome, with_checked_columns
from tt_sceneseg.harness.rows import rows_of
from tt_sceneseg.worker.messages import (
    Activity,
    Blame,
    Fault,
    FaultKind,
    Finding,
    Job,
    Measurement,
    Probe,
    Request,
    Step,
)

KERNEL = Promise(max_abs_err=1, times_stock=2, faster=True)
JOB = Job(Probe("p", "p"), "a", {"stock": Promise(1), "kernel": KERNEL}, steps=(Step.EXECUTE, Step.TIMING), retries=1)


def checked(error=1e-4, problem=None, **more):
    return Measurement((Finding("accuracy", problem),), {"max_abs_err": error}, output=np.zeros(2), **more)


def timed(**times):
    return Measurement(times={variant: [time] for variant, time in times.items()})


def fault(kind=FaultKind.HANG, variant="kernel", blame=Blame.KERNEL):
    return Fault(kind, "it stopped", Activity("somewhere", blame, variant))


def outcome_of(request, answer):
    """The answer is a measurement, a fault, or a pair of them."""
    if isinstance(answer, Measurement):
        answer = (answer, None)
    if isinstance(answer, Fault):
        answer = (Measurement(), answer)
    return with_checked_columns(Outcome(request, datetime.now(timezone.utc), 0, *answer))


def play(*answers, job=JOB):
    """Answer each request in turn with a measurement, a fault or both. They must be exactly enough."""
    outcomes = []
    answers = list(answers)
    for step in job.steps:
        while request := standing.next_request(job, step, outcomes):
            outcomes.append(standing.against_stock(outcome_of(request, answers.pop(0)), outcomes))
    assert not answers
    return rows_of(job, outcomes)


def test_a_right_and_faster_kernel_passes():
    stock, kernel = play(checked(), checked(), timed(stock=6, kernel=2))
    assert (stock.status, kernel.status, kernel.speedup, kernel.attempts) == ("passed", "passed", 3, 1)
    assert kernel.checks == {"accuracy": True, "stock_ratio": True, "faster": True}


@pytest.mark.parametrize("time", [6, 7, 0])
def test_a_kernel_that_is_no_faster_fails_and_holds_nothing_back(time):
    rows = play(checked(), checked(), timed(stock=6, kernel=time))
    assert rows[1].failed_check == "faster" and holds_back(rows) is None


@pytest.mark.parametrize("kind", FaultKind)
@pytest.mark.parametrize("wrong", [checked(problem="off"), checked(error=3e-4)])
def test_a_finding_counts_whatever_happens_after_it(kind, wrong):
    _, kernel = rows = play(checked(), (wrong, fault(kind)), timed(stock=6))
    assert (kernel.status, kernel.attempts) == ("failed", 1) and "; then it stopped" in kernel.reason
    assert holds_back(rows) == "the probe's smallest cases did not pass (a kernel: failed)"


def test_a_broken_baseline_sets_no_limit():
    _, kernel = play(checked(1e-9, "off"), checked(), timed(kernel=2))
    assert kernel.status == "passed" and "stock_ratio" not in kernel.checks and kernel.speedup is None
    assert "stock_ratio was not checked" in kernel.note


def test_a_promise_of_speed_on_a_device_that_cannot_time_is_noted_as_unchecked():
    stock, kernel = play(checked(), checked(), job=replace(JOB, steps=(Step.EXECUTE,)))
    assert (kernel.status, kernel.note, stock.note) == ("passed", "faster was not checked: it has no time", None)


@pytest.mark.parametrize(("answer", "is_broken"), [(checked(), False), (fault(FaultKind.UNSUPPORTED, "stock"), True)])
def test_the_worker_is_told_when_stock_would_only_break_again(answer, is_broken):
    outcomes = [outcome_of(standing.next_request(JOB, Step.EXECUTE, []), answer)]
    request = standing.next_request(JOB, Step.EXECUTE, outcomes)
    assert (request.variants, request.stock_is_broken) == (("kernel",), is_broken)


def test_a_hang_while_timing_is_only_that_variants():
    stock, kernel = play(checked(), checked(), fault(), fault(), timed(stock=6))
    assert (stock.status, stock.time, stock.attempts, stock.blame) == ("passed", 6, 1, None)
    assert (kernel.status, kernel.time, kernel.attempts, kernel.blame) == ("hung", None, 2, "kernel")


def wrong_while_timed(variant):
    return Measurement((Finding("timed_output", "off", variant=variant),))


def test_a_wrong_output_while_timing_is_only_that_variants():
    stock, kernel = play(checked(), checked(), wrong_while_timed("kernel") + timed(stock=6))
    assert (stock.status, stock.time) == ("passed", 6)
    assert (kernel.status, kernel.failed_check, kernel.time) == ("failed", "timed_output", None)


def test_nothing_is_held_against_a_stock_that_was_wrong_while_timed():
    stock, kernel = play(checked(), checked(), wrong_while_timed("stock") + timed(stock=1, kernel=2))
    assert (stock.status, stock.time) == ("failed", None)
    assert (kernel.status, kernel.time, kernel.speedup) == ("passed", 2, None)
    assert kernel.note == "faster was not checked: stock has no time"


def test_a_wrong_output_while_timing_is_not_forgotten_when_another_variant_hangs():
    stock, kernel = play(checked(), checked(), (wrong_while_timed("kernel"), fault(variant="stock")), timed(stock=6))
    assert (stock.status, stock.attempts) == ("passed", 2)
    assert (kernel.status, kernel.reason) == ("failed", "off")


def test_a_promise_about_nan_that_an_expensive_variant_is_not_held_to_is_noted():
    job = replace(JOB, promises={"kernel": Promise(1, non_finite=True, expensive=True)})
    (kernel,) = play(checked(), timed(kernel=2), job=job)
    assert kernel.note.startswith("non_finite was not checked")


def test_a_fault_in_stock_while_it_is_the_kernels_yardstick_is_counted():
    stock, kernel = play(checked(), fault(variant="stock"), fault(variant="stock"), timed(stock=6))
    assert (stock.status, kernel.status) == ("passed", "hung") and "(at stock: somewhere)" in kernel.reason


def test_each_step_has_its_own_retries():
    _, kernel = play(checked(), fault(), checked(), fault(), timed(stock=6, kernel=2))
    assert (kernel.status, kernel.attempts) == ("passed", 3)


@pytest.mark.parametrize(
    ("kind", "blame"),
    [(FaultKind.ERROR, Blame.PROBE), (FaultKind.HANG, Blame.PROBE), (FaultKind.COMPILE_ERROR, Blame.KERNEL)],
)
def test_what_would_happen_again_is_not_retried(kind, blame):
    _, kernel = play(checked(), fault(kind, blame=blame), timed(stock=6))
    assert (kernel.status, kernel.blame, kernel.attempts) == ("error", blame.value, 1)


@pytest.mark.parametrize(
    "columns",
    [
        {"run_id": "x"},
        {"Status": "passed"},
        {"check_accuracy": True},
        {"excluded": True},
        {"": 1},
        {"dram_bytes": "many"},
        {"dram_bytes": 2**70},
        {"mine": {"a": 1}},
        {"mine": "x" * 10**6},
    ],
)
def test_a_column_that_cannot_be_stored_is_the_probes_fault(columns):
    _, kernel = play(checked(), checked(own_columns=columns), timed(stock=6))
    assert (kernel.status, kernel.blame, kernel.extras) == ("error", "probe", {}) and "column" in kernel.reason


def test_stock_runs_beside_a_chosen_variant_only_where_it_is_needed():
    job = Job(JOB.probe, "a", {**JOB.promises, "plain": Promise(1)})
    assert [list(selection.narrowed(job, [name]).promises) for name in ("kernel", "plain")] == [
        ["stock", "kernel"],
        ["plain"],
    ]


def test_a_coarse_setting_holds_nothing_back():
    settings = Promise(1, sweep={"cores": [1, 2, 4]}).settings("kernel")
    job = replace(JOB, promises=settings)
    one, two, four = settings
    rows = play(checked(), checked(), checked(problem="off"), timed(**{one: 5, two: 3}), job=job)
    assert four == "kernel[cores=4]" and [row.status for row in rows] == ["passed", "passed", "failed"]
    assert holds_back(rows) is None
    for wanted, chosen in {"kernel": [one, two, four], two: [two], "*=4]": [four]}.items():
        assert list(selection.select([job], Options(variant=[wanted]))[0].promises) == chosen


@pytest.mark.parametrize(("launch", "is_at_its_cost"), [(900, True), (100, False)])
def test_a_time_near_that_of_an_empty_program_is_marked(launch, is_at_its_cost):
    job = replace(JOB, promises={"kernel": Promise(1)})
    (row,) = play(checked(), timed(kernel=944) + Measurement(columns={"launch_time": launch}), job=job)
    assert row.at_launch_cost is is_at_its_cost


def against_plain(faster):
    return replace(JOB, promises={"stock": Promise(1), "plain": Promise(1), "kernel": Promise(1, faster=faster)})


@pytest.mark.parametrize("faster", ["plain", ("stock", "plain")])
def test_a_kernel_that_beats_stock_and_loses_to_plain_fails(faster):
    def kernel_taking(time):
        return play(checked(), checked(), checked(), timed(stock=90, plain=3, kernel=time), job=against_plain(faster))[
            2
        ]

    assert kernel_taking(2).checks["faster"]
    slow = kernel_taking(50)
    assert (slow.status, slow.failed_check, slow.reason) == ("failed", "faster", "it takes 50, and plain 3")


def test_a_rival_without_a_time_leaves_faster_unchecked_and_says_so():
    unsupported = fault(FaultKind.UNSUPPORTED, "plain")
    *_, kernel = play(checked(), unsupported, checked(), timed(stock=9, kernel=2), job=against_plain("plain"))
    assert "faster" not in kernel.checks and kernel.note == "faster was not checked: plain has no time"


def test_a_chosen_variant_brings_its_rival_and_what_that_is_held_against():
    job = against_plain("plain")
    assert list(selection.narrowed(job, ["kernel"]).promises) == ["plain", "kernel"]
    job = replace(job, promises={**job.promises, "plain": KERNEL})
    assert list(selection.narrowed(job, ["kernel"]).promises) == ["stock", "plain", "kernel"]


def test_the_faults_of_two_steps_do_not_add_up_in_a_resumed_run():
    """It is given the faults from before the stop, and not the watcher's pass that lay between them."""
    job = replace(JOB, steps=(Step.WATCHER, Step.EXECUTE))
    restored = [outcome_of(Request(job, step, ("kernel",)), fault()) for step in job.steps]
    assert not standing.standing_of(job, "kernel", restored).given_up


def compilations(error_of, cases=4):
    """List each case and setting that is compiled, for a sweep of three settings. `error_of` takes those two."""
    settings = Promise(1, sweep={"n": [1, 2, 3]}).settings("kernel")
    errors = CompileErrors()
    compiled = []
    for case in range(cases):
        job = replace(JOB, case=str(case), promises=settings)
        outcomes = []
        while request := standing.next_request(job, Step.EXECUTE, outcomes, errors.worth_trying(job)):
            setting = settings[request.variants[0]].sweep["n"]
            compiled.append((case, setting))
            error = error_of(case, setting)
            answer = replace(fault(FaultKind.COMPILE_ERROR), reason=error) if error else checked()
            outcomes.append(outcome_of(request, answer))
            errors.learn(outcomes[-1])
    return compiled


def test_one_compile_error_is_tried_on_the_first_setting_and_the_last_and_no_more():
    assert compilations(lambda case, setting: "a typo") == [(0, 1), (0, 3)]


def test_a_setting_that_never_compiles_is_given_up_alone():
    compiled = compilations(lambda case, setting: "a typo" if setting == 1 else None)
    assert [case for case, setting in compiled if setting == 1] == [0, 1]
    assert [case for case, setting in compiled if setting == 2] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "error_of",
    [
        lambda case, setting: "static assertion failed",
        lambda case, setting: f"array of {case} x {setting} is too large",
        lambda case, setting: "too large" if case in (1, 2) else None,
    ],
    ids=["an assertion", "another error each time", "it has compiled before"],
)
def test_an_error_that_may_depend_on_the_constants_gives_nothing_up(error_of):
    assert len(compilations(error_of)) == 12
