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
from tt_sceneseg.results.analysis.verdict import rank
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
        self._outcomes: list[Outcome] = []  # of all the sizes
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
        independent = [failure for failure in self._failures if self._comes_alone(failure, replays)]
        for failure in independent:
            smallest = _Shrinking(failure, self._supervisor, replays).smallest_job()
            if smallest.case != failure.job.case:
                self._confirm(replace(self._scheduled(smallest), steps=(Step.EXECUTE,)), failure)
        return self._outcomes

    def _scheduled(self, drawn: Job) -> Job:
        return replace(drawn, steps=self._job.steps, retries=self._job.retries, watch_all=self._job.watch_all)

    def _outcomes_of(self, drawn: Job) -> list[Outcome]:
        return [outcome for outcome in self._outcomes if outcome.request.job.case == drawn.case]

    def _take_step(self, drawn: Job, step: Step, variants: Collection[str]) -> list[Outcome]:
        """Take the step with these variants, and return the new outcomes."""
        own = self._outcomes_of(drawn)
        known = len(own)
        before = self._outcomes

        def note(own_so_far: Sequence[Outcome]) -> None:
            self._record.note(self._job, [*before, *own_so_far[known:]])

        self._attempts.take_step(drawn, step, own, note, [variant for variant in drawn.promises if variant in variants])
        self._outcomes = [*before, *own[known:]]
        return own[known:]

    def _try(self, drawn: Job, step: Step) -> None:
        """Take one step at one size, and stop the variants that go wrong."""
        new_outcomes = self._take_step(drawn, step, self._running)
        outcomes = self._outcomes_of(drawn)
        rows = rows_of(drawn, outcomes)
        faulted = {outcome.variant: outcome for outcome in new_outcomes if outcome.fault}
        for row in rows:
            has_passed_its_retry = row.variant in faulted and row.status in (Status.PASSED, Status.NOT_RUN)
            if has_passed_its_retry:
                self._retry_after_earlier_jobs(faulted[row.variant])

        broken = [row for row in rows if row.status in BROKEN and row.variant in self._running]
        for row in broken:
            self._running.remove(row.variant)
            self._record.reproduce_with(self._job, [row.variant], Rerun([drawn]))
        for failure in self._attempts.trail.failures(drawn, broken, outcomes):
            self._record.reproduce_with(self._job, failure.endings, failure.after(failure.earlier))
            self._failures.append(failure)

    def _retry_after_earlier_jobs(self, faulted: Outcome) -> None:
        """Make a hang or a crash count if it comes again on a warm program cache. Its retry had a new worker."""
        drawn = faulted.request.job
        (variant,) = faulted.request.variants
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
            self._outcomes.append(replace(faulted, request=last_try, is_restored=True))
            self._running.remove(variant)
            self._record.reproduce_with(self._job, [variant], failure.after(needed))
            self._record.note(self._job, self._outcomes)

    def _comes_alone(self, failure: Failure, replays: Replays) -> bool:
        """Find the earlier jobs that a failure needs, and say whether it is one that can be shrunk without any.

        A hang is left as it is, and so is a crash that the user has allowed no retry.
        """
        if failure.has_hung:
            return False
        if not failure.is_wrong_result:
            return self._job.retries > 0  # its retry had a new worker
        needed = replays.needed_by(failure)
        self._record.reproduce_with(self._job, failure.endings, failure.after(needed))
        return not needed

    def _confirm(self, smallest: Job, failure: Failure) -> None:
        """Try the shrunk sizes in a new worker, as their command would. If they do as badly, the rows name them."""
        variants = set(narrowed(smallest, failure.endings).promises) & {*self._running, *failure.endings}
        self._supervisor.dismiss_worker()
        self._take_step(smallest, Step.EXECUTE, variants)
        for row in rows_of(smallest, self._outcomes_of(smallest)):
            status_before, _ = failure.endings.get(row.variant, (Status.PASSED, None))
            if row.variant in variants and row.status in BROKEN and rank(row.status) <= rank(status_before):
                self._record.reproduce_with(self._job, [row.variant], Rerun([smallest]))


class _Shrinking:
    """Tries the first variant of a failure at smaller sizes, in whichever worker is there."""

    def __init__(self, failure: Failure, supervisor: Supervisor, replays: Replays) -> None:
        self._job = failure.job  # the smallest that has failed
        self._variant, (self._status, _) = next(iter(failure.endings.items()))
        self._supervisor = supervisor
        self._replays = replays

    def smallest_job(self) -> Job:
        assert self._job.draw
        shrunk(self._job.draw, self._failing)
        return self._job

    def _failing(self, values: Mapping[str, int]) -> Draw | None:
        if self._replays.has_hung or not self._replays.may_go_on:
            return None
        job = self._supervisor.call("tt_sceneseg.worker.loader:job_near", self._job, values)
        if isinstance(job, Fault) or self._variant not in job.promises:
            return None
        requests = [Request(job, Step.EXECUTE, (variant,)) for variant in narrowed(job, [self._variant]).promises]
        status, _ = self._replays.endings_of(job, requests)[self._variant]
        if status != self._status:
            return None
        self._job = job
        return job.draw
