"""Runs without Prefect: `check`, `list`, and a night whose Prefect server is not to be had."""

import shutil
import tempfile
from dataclasses import replace

from flows import terminal
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.plan import Plan, prepare
from tt_sceneseg.harness.runner import Hooks, run_plan
from tt_sceneseg.results.report import reported
from tt_sceneseg.results.review import Review


def run(plan: Plan) -> int:
    review = reported(Review.of(plan.options.root, _measure(plan), plan.options.fail_on_regression))
    terminal.conclude(review, plan.options)
    return review.exit_status


def check(options: Options) -> int:
    """In a results folder of its own, which is kept only if it has evidence to show."""
    plan, folder = prepare(options), tempfile.mkdtemp(prefix="tt-sceneseg-check-")
    plan = replace(plan, options=plan.options.model_copy(update={"results": folder}))
    review = None
    try:
        review = Review.of(plan.options.root, _measure(plan))
        terminal.show_verdict(review, plan.options, history=False)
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


def _measure(plan: Plan) -> str:
    with terminal.Progress(plan, terminal.show) as progress:
        return run_plan(plan, Hooks(progress.say, progress.advance))
