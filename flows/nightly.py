"""The nightly flow."""

from typing import Literal

from prefect import flow
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.states import Cancelled, State
from prefect.utilities.annotations import quote

from flows import schedule, terminal
from tasks.device import run_under_watcher, run_variants, time_traces
from tasks.inputs import load_weights, plan_cases, preprocess_samples
from tasks.results import publish, review_run, write_parquet
from tt_sceneseg.harness.night import Night
from tt_sceneseg.harness.plan import Options
from tt_sceneseg.results import wording
from tt_sceneseg.results.changes import regressions


class NightFailed(Exception):
    """The run went to its end, and not everything passed."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def run_night(options: Options) -> str:
    plan = plan_cases(options, load_weights(options), quote(preprocess_samples(options)))
    terminal.announce(plan)
    progress = create_progress_artifact(0, description="Cases finished")
    with Night(plan, terminal.say) as night:
        for job in plan.jobs:
            if job.smallest:
                run_under_watcher(night, job)
        for done, job in enumerate(plan.jobs, 1):
            run_variants(night, job)
            time_traces(night, job)
            terminal.say(f"[{done}/{len(plan.jobs)}] {job}: {write_parquet(night, job)}")
            update_progress_artifact(progress, 100 * done / len(plan.jobs))  # type: ignore[arg-type]

    review = review_run(night)
    worse = len(regressions(review.changes_of_this_run())) if options.fail_on_regression else 0
    exit_status = 1 if worse else wording.exit_status(review.run)
    publish(quote(review), exit_status)  # type: ignore[call-overload]
    terminal.conclude(review, worse)
    if exit_status:
        raise NightFailed(wording.verdict(review.run) + (f"; {worse} regressions" if worse else ""), exit_status)
    return review.run_id


@flow(name="tt-sceneseg", persist_result=False)
def nightly(
    backend: Literal["auto", "card", "sim", "cpu"] = "auto",
    device: int = 0,
    probe: list[str] = [],  # noqa: B006  (the UI shows a plain list better than an optional one)
    case: list[str] = [],  # noqa: B006
    smallest: bool = False,
    weights: str = "auto",
    samples: list[str] = [],  # noqa: B006
    channel_order: Literal["bgr", "rgb"] = "bgr",
    results: str = "data/results",
    timeout: float | None = None,
    retries: int = 1,
    seed: int = 0,
    fail_on_regression: bool = False,
    scan: int = 0,
) -> str | State:
    """Check that the fused kernels are right and faster than the stock ops, and say what changed.

    Args:
        backend: Where to run. `auto` takes the first that is present of card, sim and cpu.
        device: Which card, as in /dev/tenstorrent/N.
        probe: Built-in probes or probe files. If empty, all of: se, stem, blocks, network, conv_taps, group_norm,
            geglu, layout, phases.
        case: Only these cases: an id, its start up to an underscore, or a pattern with `*`.
        smallest: Only each probe's smallest cases.
        weights: `auto`, `hub`, `seeded` for the stand-in, or the path of an ONNX or .pth file.
        samples: Image files or folders. If empty, the shipped rendered frame.
        channel_order: The order in which colour planes are fed: `bgr` as Autoware's node does, or `rgb` as in training.
        results: The folder for Parquet, evidence and reports.
        timeout: Seconds for each request to the worker, start-up included. If empty, 900 (600 under the watcher).
        retries: How often a hang or a crash is tried again. A wrong result never is.
        seed: Of all random inputs. Keep it fixed, so that nights can be compared bit for bit.
        fail_on_regression: Fail the run if a time, an error or a status is worse than before.
        scan: Also try the graph rewrites on this many random shapes and graphs each.
    """
    options = Options(
        *(backend, device, tuple(probe), tuple(case), smallest, weights, tuple(samples), channel_order, results),
        *(timeout, retries, seed, fail_on_regression, scan),
    )
    if schedule.superseded():
        return Cancelled(name="Skipped", message="This night was missed, and a later one is already due.")
    schedule.require_pinned(options)
    return run_night(options)
