"""What each worker was asked before a failure. Any of it may have left the state that the failure needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.reproducing import Rerun
from tt_sceneseg.results.store.rows import Row, Status
from tt_sceneseg.worker.messages import Blame, FaultKind, Job, Request

Ending = tuple[str, str | None]  # a row's status, and the check that it failed


class Served(NamedTuple):
    """One request to a worker."""

    request: Request
    seconds: float
    worker: int
    has_hung: bool


@dataclass(frozen=True)
class Failure:
    """The variants of a job that went wrong in one worker, and all that this worker had been asked until then."""

    job: Job
    endings: Mapping[str, Ending]  # by variant
    served: Sequence[Served]  # the last is the request in which the last of them went wrong

    @property
    def earlier(self) -> list[Job]:
        """The worker's other jobs. The one that it worked on last comes last."""
        latest_first = {str(served.request.job): served.request.job for served in reversed(self.served)}
        return [job for name, job in reversed(latest_first.items()) if name != str(self.job)]

    @property
    def is_wrong_result(self) -> bool:
        return all(status == Status.FAILED for status, _ in self.endings.values())

    @property
    def has_hung(self) -> bool:
        """Whether it ended in a hang, perhaps after a wrong result. Each replay would cost a time limit and a reset."""
        return self.served[-1].has_hung

    def after(self, earlier: Sequence[Job]) -> Rerun:
        """What to run if the failure needs these earlier jobs."""
        variants = (variant for served in self.served_of(earlier) for variant in served.request.variants)
        return Rerun([*earlier, self.job], list(dict.fromkeys(variants)))

    def served_of(self, earlier: Sequence[Job]) -> list[Served]:
        """The requests of the job itself and of these earlier ones, in the order in which they were made."""
        names = {str(job) for job in (*earlier, self.job)}
        return [served for served in self.served if str(served.request.job) in names]


class Trail:
    """The requests of a run, in their order."""

    def __init__(self) -> None:
        self._served: list[Served] = []

    def add(self, outcome: Outcome, worker: int) -> None:
        has_hung = outcome.fault is not None and outcome.fault.kind is FaultKind.HANG
        self._served.append(Served(outcome.request, outcome.duration_s, worker, has_hung))

    def failures(self, job: Job, rows: Sequence[Row], outcomes: Sequence[Outcome]) -> list[Failure]:
        """The failures behind these rows, which come from these outcomes. A hang or a crash is one of its own."""
        endings: dict[tuple[int, str | None], dict[str, Ending]] = {}
        last_places: dict[tuple[int, str | None], int] = {}
        for row in filter(_may_depend_on_state, rows):
            requests = [outcome.request for outcome in outcomes if row.variant in outcome.request.variants]
            place = self._place_of(requests[-1]) if requests else None
            if place is None:  # it went wrong before the run was resumed
                continue
            group = (self._served[place].worker, None if row.status == Status.FAILED else row.variant)
            endings.setdefault(group, {})[row.variant] = (row.status, row.failed_check)
            last_places[group] = max(place, last_places.get(group, 0))
        return [Failure(job, endings[group], self._leading_to(place)) for group, place in last_places.items()]

    def _place_of(self, request: Request) -> int | None:
        return next((place for place, served in enumerate(self._served) if served.request is request), None)

    def _leading_to(self, place: int) -> list[Served]:
        return [served for served in self._served[: place + 1] if served.worker == self._served[place].worker]


def _may_depend_on_state(row: Row) -> bool:
    """A wrong result, a hang or a crash may. Being too slow does not, and neither does a mistake in the source."""
    if row.status == Status.FAILED:
        return row.failed_check != "faster"
    return row.status in (Status.HUNG, Status.CRASHED) and row.blame != Blame.SETUP.value
