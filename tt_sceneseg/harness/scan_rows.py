"""From the outcomes at a scan's drawn sizes to its rows. These are pure functions.

A scan has one row for each variant, under the case `scan`, whatever was drawn. So its history is that of one case.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tt_sceneseg.harness import rows
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.standing import standing_of
from tt_sceneseg.results.analysis.verdict import rank
from tt_sceneseg.results.store.rows import Row, Status
from tt_sceneseg.worker.messages import Job, Measurement

BROKEN = (Status.FAILED, Status.HUNG, Status.CRASHED, Status.ERROR)  # a variant is tried at no more sizes after these


class _AtSize(NamedTuple):
    """How one variant did at one drawn size."""

    job: Job
    row: Row
    outcomes: Sequence[Outcome]


def rows_of(job: Job, outcomes: Sequence[Outcome], stopped: str | None = None) -> list[Row]:
    """A row for each variant of the job that stands for a probe's drawn sizes."""
    sizes = _at_each_size(outcomes, stopped)
    return [_row(job, variant, sizes.get(variant, []), stopped) for variant in job.promises]


def measurement_of(variant: str, outcomes: Sequence[Outcome]) -> Measurement:
    """What was found at the size that the variant's row names. It is empty if the row names none."""
    worst = _worst(_at_each_size(outcomes, None).get(variant, []))
    return standing_of(worst.job, variant, worst.outcomes).measurement if worst else Measurement()


def _at_each_size(outcomes: Sequence[Outcome], stopped: str | None) -> dict[str, list[_AtSize]]:
    """For each variant, the sizes at which it was tried, in that order."""
    by_case: dict[str, list[Outcome]] = {}
    jobs: dict[tuple[str, str], Job] = {}  # by variant and case
    for outcome in outcomes:
        by_case.setdefault(outcome.request.job.case, []).append(outcome)
        jobs[outcome.request.variants[0], outcome.request.job.case] = outcome.request.job
    sizes: dict[str, list[_AtSize]] = {}
    for (variant, case), job in jobs.items():
        (row,) = rows.rows_of(replace(job, promises={variant: job.promises[variant]}), by_case[case], stopped)
        sizes.setdefault(variant, []).append(_AtSize(job, row, by_case[case]))
    return sizes


def _worst(sizes: Sequence[_AtSize]) -> _AtSize | None:
    """The size at which the variant did worst, unless it passed. Of equals the last counts, which is the shrunk one."""
    not_passed = [size for size in reversed(sizes) if size.row.status != Status.PASSED and size.row.blame]
    return min(not_passed, key=lambda size: rank(size.row.status), default=None)


def _row(job: Job, variant: str, sizes: Sequence[_AtSize], stopped: str | None) -> Row:
    to_try = {drawn.case for drawn in job.drawn_jobs if variant in drawn.promises}
    passed = [size.row for size in sizes if size.row.status == Status.PASSED and size.job.case in to_try]
    of_the_scan = {"case": job.case, "sizes_passed": len(passed), **job.labels}
    is_finished = to_try <= {size.job.case for size in sizes if size.row.status != Status.NOT_RUN}

    worst = _worst(sizes)
    if worst and (worst.row.status in BROKEN or is_finished or stopped):
        return worst.row.model_copy(update=of_the_scan | {"reason": f"at {worst.job.draw}: {worst.row.reason}"})
    of_the_scan |= {"probe": job.probe.name, "variant": variant}
    if len(passed) < len(to_try):
        return Row(status=Status.NOT_RUN, attempts=min(1, len(sizes)), reason=stopped or rows.UNFINISHED, **of_the_scan)
    # It has no error and no hash of the output. They would change with the number of sizes.
    return Row(
        status=Status.PASSED,
        attempts=max(row.attempts for row in passed),
        checks={check: True for row in passed for check in row.checks},
        note=next((row.note for row in passed if row.note), None),
        **of_the_scan,
    )
