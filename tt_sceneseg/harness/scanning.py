"""Runs the drawn sizes of one probe's scan, and narrows a failure down to small sizes and a short command."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from tt_sceneseg.contract.sizes import Draw
from tt_sceneseg.harness.attempts import Attempts
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.replays import Replays, latest_that_suffice, without_needless
from tt_sceneseg.harness.reproducing import Rerun
from tt_sceneseg.harness.rows import rows_of
from tt_sceneseg.harness.scan_rows import BROKEN
from tt_sceneseg.harness.selection import narrowed
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.trail import Failure
from tt_sceneseg.results.store.rows import Status
from tt_sceneseg.worker.messages import Fault, Job, Request, Step
from tt_sceneseg.worker.shrinking import shrunk


class Scan:
    """Each drawn size is a job with requests of its own, so it has the usual time limit, retries and resets."""

    def __init__(
        self, job: Job, attempts: Attempts, supervisor: Supervisor, record: Record, say: Callable[[str], None]
    ) -> None:
        self._job = job
        self._attempts = attempts
        self._supervisor = supervisor
        self._record = record
        self._say = say
        self._outcomes: dict[str, list[Outcome]] = {}  # by drawn job, in the order in which they were last tried
        self._running = list(job.promises)  # the variants that have been right at every size so far
        self._failures: list[Failure] = []

    def run(self) -> list[Outcome]:
        """Try each variant at one size after another until it goes wrong. Returns the outcomes of all the sizes."""
        for step in self._job.steps:
            for number, drawn in enumerate(self._job.drawn_jobs, 1):
                if self._supervisor.lost or not self._running:
                    break
                if self._record.agenda.target.on_device:  # where each size takes a compile
                    self._say(f"{self._job}: size {number} of {len(self._job.drawn_jobs)}, {drawn.draw}")
                self._try(self._scheduled(drawn), step)

        replays = Replays(self._supervisor, self._record, self._say)
        for failure in self._failures:
            self._narrow_down(failure, replays)
        return self._all_outcomes()

    def _scheduled(self, drawn: Job) -> Job:
        return replace(drawn, steps=self._job.steps, retries=self._job.retries, watch_all=self._job.watch_all)

    def _all_outcomes(self) -> list[Outcome]:
        return [outcome for outcomes in self._outcomes.values() for outcome in outcomes]

    def _take_step(self, drawn: Job, step: Step, variants: Collection[str]) -> list[Outcome]:
        outcomes = self._outcomes.setdefault(str(drawn), [])
        others = [outcome for outcome in self._all_outcomes() if str(outcome.request.job) != str(drawn)]
        chosen = [variant for variant in drawn.promises if variant in variants]

        def note(own: Sequence[Outcome]) -> None:
            self._record.note(self._job, [*others, *own])

        self._attempts.take_step(drawn, step, outcomes, lambda: chosen, note)
        return outcomes

    def _try(self, drawn: Job, step: Step) -> None:
        """Take one step at one size, and stop the variants that go wrong."""
        known = len(self._outcomes.get(str(drawn), []))
        outcomes = self._take_step(drawn, step, self._running)
        for row in rows_of(drawn, outcomes):
            had_a_fault = any(outcome.fault and outcome.variant == row.variant for outcome in outcomes[known:])
            if had_a_fault and row.status in (Status.PASSED, Status.NOT_RUN):
                self._retry_after_earlier_jobs(drawn, row.variant, outcomes)

        broken = [row for row in rows_of(drawn, outcomes) if row.status in BROKEN and row.variant in self._running]
        for row in broken:
            self._running.remove(row.variant)
            self._record.reproduce_with(self._job, [row.variant], Rerun([drawn]))
        for failure in self._attempts.trail.failures(drawn, broken, outcomes):
            self._record.reproduce_with(self._job, failure.endings, failure.after(failure.earlier))
            self._failures.append(failure)

    def _retry_after_earlier_jobs(self, drawn: Job, variant: str, outcomes: list[Outcome]) -> None:
        """Make a hang or a crash count if it comes again on a warm program cache. Its retry had a new worker."""
        faulted = [outcome for outcome in outcomes if outcome.fault and outcome.variant == variant][-1]
        rows = [row for row in rows_of(drawn, [faulted], "it had a fault") if row.variant == variant]
        replays = Replays(self._supervisor, self._record, self._say)
        for failure in self._attempts.trail.failures(drawn, rows, [faulted]):
            needed = latest_that_suffice(failure.earlier, partial(replays.fails_after, failure))
            if needed is None:
                return
            if not failure.has_hung:
                needed = without_needless(needed, partial(replays.fails_after, failure))
            # The replay's attempt is stored already. As the variant's last outcome, this one settles its row.
            last_try = replace(faulted.request, job=replace(drawn, retries=0))
            outcomes.append(replace(faulted, request=last_try, is_restored=True))
            self._running.remove(variant)
            self._record.reproduce_with(self._job, [variant], failure.after(needed))
            self._record.note(self._job, self._all_outcomes())

    def _narrow_down(self, failure: Failure, replays: Replays) -> None:
        """Find the earlier jobs that a failure needs. If it needs none, shrink it.

        A hang is left as it is, and so is a crash that the user has allowed no retry.
        """
        if failure.has_hung or not (failure.is_wrong_result or self._job.retries):
            return
        if failure.is_wrong_result:  # a crash has come again in a new worker already, at its retry
            needed = replays.needed_by(failure)
            self._record.reproduce_with(self._job, failure.endings, failure.after(needed))
            if needed:
                return
        smallest = _Shrinking(failure, self._supervisor, replays).smallest_job()
        if smallest.case != failure.job.case:
            self._confirm(replace(self._scheduled(smallest), steps=(Step.EXECUTE,)), failure)

    def _confirm(self, smallest: Job, failure: Failure) -> None:
        """Try the shrunk sizes in a new worker, as their command would. If they fail there, the rows name them."""
        if str(smallest) in self._outcomes:
            return  # the scan has tried them itself, and they were right
        self._supervisor.dismiss_worker()
        outcomes = self._take_step(smallest, Step.EXECUTE, narrowed(smallest, failure.endings).promises)
        for row in rows_of(smallest, outcomes):
            if row.variant in failure.endings and row.status == failure.endings[row.variant][0]:
                self._record.reproduce_with(self._job, [row.variant], Rerun([smallest]))


class _Shrinking:
    """Tries the first variant of a failure at smaller sizes, in whichever worker is there."""

    def __init__(self, failure: Failure, supervisor: Supervisor, replays: Replays) -> None:
        self._job = failure.job  # the smallest that has failed
        self._variant, (self._status, _) = next(iter(failure.endings.items()))
        self._supervisor = supervisor
        self._replays = replays
        self._has_hung = False

    def smallest_job(self) -> Job:
        assert self._job.draw
        shrunk(self._job.draw, self._failing)
        return self._job

    def _failing(self, values: Mapping[str, int]) -> Draw | None:
        if self._has_hung or not self._replays.may_go_on:
            return None
        job = self._supervisor.call("tt_sceneseg.worker.loader:job_near", self._job, values)
        if isinstance(job, Fault) or self._variant not in job.promises:
            return None
        requests = [Request(job, Step.EXECUTE, (variant,)) for variant in narrowed(job, [self._variant]).promises]
        status, _ = self._replays.endings_of(job, requests)[self._variant]
        self._has_hung = status == Status.HUNG
        if status != self._status:
            return None
        self._job = job
        return job.draw
