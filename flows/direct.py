"""Runs without Prefect: `check`, `list`, `profile`, and a night whose Prefect server is not to be had."""

import os
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from flows import display, terminal
from tt_sceneseg.contract.case import Context
from tt_sceneseg.errors import InputError
from tt_sceneseg.execution.messages import Fault, Step
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.plan import Plan, checked_weights, prepare
from tt_sceneseg.harness.runner import Hooks, run_plan
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.results import profile
from tt_sceneseg.results.report import reported
from tt_sceneseg.results.review import Review
from tt_sceneseg.target import DPRINT_CORES, DPRINT_FILE, choose_target


def run(plan: Plan) -> int:
    review = reported(Review.of(plan.options.root, _measure(plan), plan.options.fail_on_regression))
    display.conclude(review, plan.options)
    return review.exit_status


def check(options: Options, spare: WorkerProcess) -> int:
    """In a results folder of its own, which is kept only if it has evidence to show."""
    plan, folder = prepare(options, spare), tempfile.mkdtemp(prefix="tt-sceneseg-check-")
    plan = replace(plan, options=plan.options.model_copy(update={"results": folder}))
    review = None
    try:
        with ExitStack() as stack:
            if plan.target.on_device and (any(job.prints for job in plan.jobs) or DPRINT_CORES in os.environ):
                terminal.show("DPRINT is on, so nothing is timed.")
                untimed = (
                    replace(job, steps=tuple(step for step in job.steps if step is not Step.TIMING))
                    for job in plan.jobs
                )
                plan = replace(plan, jobs=tuple(untimed), target=replace(plan.target, printing=True))
                stack.enter_context(_following(Path(folder), f"runs/*/worker-*/{DPRINT_FILE}"))
            run_id = _measure(plan, spare)
        review = Review.of(plan.options.root, run_id)
        display.show_verdict(review, plan.options, history=False)
    finally:
        if review and review.exit_status:
            terminal.show(f"Report and evidence: {reported(review).report}")
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return review.exit_status


def list_cases(options: Options) -> None:
    jobs = prepare(options).jobs
    rows = [[job.probe.name, job.case, ", ".join(job.promises), "smallest" * job.smallest] for job in jobs]
    terminal.show_table(["probe", "case", "variants", ""], rows)


def show_profile(backend: str, index: int, weights: str, output: Path | None) -> None:
    target = choose_target(backend, index)
    if not (target.on_device and target.has_traces):
        raise InputError(
            "profile needs ttnn, and a card or ttsim in fast dispatch; `tt-sceneseg doctor` says how to get them"
        )
    context = Context(target.name, 0, "bgr", checked_weights(weights).path, ())
    with (
        tempfile.TemporaryDirectory() as folder,
        Supervisor(target, context, Path(folder), None, terminal.show) as supervisor,
    ):
        if isinstance(found := supervisor.profile(), Fault):
            raise InputError(f"the frame could not be profiled: {found}")
    programs = pd.DataFrame(found)
    terminal.show_table(*profile.programs_table(programs))
    terminal.show_table(*profile.blocks_table(programs))
    terminal.show(profile.summary(programs))
    if output:
        profile.save(programs, output.expanduser().absolute())
    terminal.show("Most worth doing next, by the estimate:", "bold")
    for number, line in enumerate(profile.next_steps(programs), 1):
        terminal.show(f"{number}. {line}")


def _measure(plan: Plan, spare: WorkerProcess | None = None) -> str:
    with display.Progress(plan, terminal.show) as progress:
        return run_plan(plan, Hooks(progress.say, progress.advance), spare)


@contextmanager
def _following(folder: Path, pattern: str) -> Iterator[None]:
    """Show each line of these files as it is written."""
    done, shown = threading.Event(), Counter[Path]()

    def follow() -> None:
        while True:
            last = done.wait(0.1)
            for path in sorted(folder.glob(pattern)):
                with path.open("rb") as stream:
                    stream.seek(shown[path])
                    for line in (line for line in stream if last or line.endswith(b"\n")):
                        terminal.show(line.decode(errors="replace").rstrip(), "cyan")
                        shown[path] += len(line)
            if last:
                return

    with ThreadPoolExecutor(1) as pool:
        pool.submit(follow)
        try:
            yield
        finally:
            done.set()
