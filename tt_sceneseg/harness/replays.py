"""Runs a failure again in new workers, to learn which earlier cases it needs. A replay changes no verdict."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.rows import rows_of
from tt_sceneseg.harness.standing import against_stock
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.trail import Ending, Failure
from tt_sceneseg.worker.messages import FaultKind, Job, Request

# No replay starts later than this after the first. The cases of a worker's probes have it once, and so has each scan.
REPLAYING_S = 120  # times the target's patience
LONGEST_REPLAY_S = 600  # by the time that its requests took before
GROWTH = 4  # each try has this many times the earlier cases of the try before

FailsAfter = Callable[[list[Job]], bool]


def latest_that_suffice(earlier: list[Job], fails_after: FailsAfter) -> list[Job] | None:
    """Try ever more of the latest earlier jobs, until the failure comes again. None if it never does."""
    how_many = 1
    while earlier:
        if fails_after(earlier[-how_many:]):
            return earlier[-how_many:]
        if how_many >= len(earlier):
            break
        how_many *= GROWTH
    return None


def without_needless(earlier: list[Job], fails_after: FailsAfter) -> list[Job]:
    """Leave out halves of the jobs, then quarters and so on, wherever the failure still comes. One must stay."""
    length = len(earlier)
    while length > 1:
        length = (length + 1) // 2
        for start in reversed(range(0, len(earlier), length)):
            fewer = earlier[:start] + earlier[start + length :]
            if fewer and fails_after(fewer):
                earlier = fewer
    return earlier


class Replays:
    """Repeats requests, within a limit on the time. What there is no time to try counts as not failing."""

    def __init__(self, supervisor: Supervisor, record: Record, say: Callable[[str], None]) -> None:
        self.has_hung = False  # in any replay so far
        self._supervisor = supervisor
        self._record = record
        self._say = say
        self._deadline = time.monotonic() + REPLAYING_S * record.agenda.target.patience

    @property
    def may_go_on(self) -> bool:
        return not self._supervisor.lost and time.monotonic() < self._deadline

    def needed_by(self, failure: Failure) -> list[Job]:
        """The fewest earlier jobs after which wrong results were seen to come again. If they never were, all."""
        earlier = failure.earlier
        if not (earlier and self.may_go_on):
            return earlier
        self._say(f"Trying {failure.job} in a new worker, to see whether it needs an earlier case to fail.")
        if self.fails_after(failure, []):
            return []
        enough = latest_that_suffice(earlier, lambda jobs: self.fails_after(failure, jobs))
        if enough is None:
            return earlier
        return without_needless(enough, lambda jobs: self.fails_after(failure, jobs))

    def fails_after(self, failure: Failure, earlier: Sequence[Job]) -> bool:
        """Whether the failure comes again in a new worker that runs only these jobs before it, if there is time."""
        to_repeat = failure.served_of(earlier)
        seconds = sum(served.seconds for served in to_repeat if not served.has_hung)
        if not self.may_go_on or seconds > LONGEST_REPLAY_S:
            return False
        self._supervisor.dismiss_worker()
        endings = self.endings_of(failure.job, [served.request for served in to_repeat])
        return all(endings.get(variant) == ending for variant, ending in failure.endings.items())

    def endings_of(self, job: Job, requests: Sequence[Request]) -> dict[str, Ending]:
        """Make these requests, and say how each variant of the job has ended."""
        outcomes: list[Outcome] = []
        for request in requests:
            if self._supervisor.lost:
                break
            outcome = self._attempt(request)
            if str(request.job) == str(job):
                outcomes.append(against_stock(outcome, outcomes))
        return {row.variant: (row.status, row.failed_check) for row in rows_of(job, outcomes, "it was a replay")}

    def _attempt(self, request: Request) -> Outcome:
        """Make one attempt. It is stored only if it has a fault, which is then treated like any other."""
        outcome = self._supervisor.attempt(request)
        if not outcome.fault:
            return outcome
        self.has_hung |= outcome.fault.kind is FaultKind.HANG
        self._record.note_replay(outcome)
        self._record.save()  # before any reset, which can freeze the host
        if outcome.fault.may_have_harmed_the_device:
            outcome = replace(outcome, recovery=self._supervisor.recover(outcome.fault))
            self._record.note_replay(outcome)
        return outcome
