"""An agenda from its first request to its last row, with or without Prefect."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import partial
from itertools import groupby

from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.attempts import Attempts
from tt_sceneseg.harness.holding_back import holds_back
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.profiling import profiled
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.replays import Replays
from tt_sceneseg.harness.rows import rows_of
from tt_sceneseg.harness.scanning import Scan
from tt_sceneseg.harness.share import Pulse, Revoked, Share
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.trail import Failure
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Job, Request, Step


def _as_it_is(request: Request, attempt: Callable[[], Outcome]) -> Outcome:
    return attempt()


@dataclass(frozen=True)
class Hooks:
    """How a run tells of itself. The flow also puts Prefect tasks in place of the last two."""

    say: Callable[[str], None] = print
    saved: Callable[[Job, list[Row]], None] = lambda job, rows: None  # a case's rows are on the disk
    started: Callable[[str], None] = lambda run_id: None
    attempt: Callable[[Request, Callable[[], Outcome]], Outcome] = _as_it_is  # makes the call that it is given
    finish: Callable[[Record, Job, Sequence[Outcome], str | None], list[Row]] = Record.finish


def run_agenda(agenda: Agenda, hooks: Hooks, spare: WorkerProcess | None = None) -> str:
    """Run every job on the agenda's device, and return the run's id."""
    pulse = Pulse(agenda.share) if agenda.share else None
    with Record(agenda, hooks.saved) as record:
        hooks.started(record.run_id)

        def while_waiting() -> None:
            if pulse:
                pulse.beat()
            record.save_if_due()

        timeout = agenda.options.timeout
        supervisor = Supervisor(agenda.target, agenda.supplies, record.folder, timeout, hooks.say, spare, while_waiting)
        with supervisor:
            run_jobs(agenda.jobs, supervisor, record, hooks)
    return record.run_id


def run_jobs(
    jobs: Sequence[Job], supervisor: Supervisor, record: Record, hooks: Hooks, keeps_worker: bool = False
) -> None:
    """Run these jobs on the supervisor's device, and give the record their rows.

    With `keeps_worker`, no new worker is started merely to shorten the command that reproduces a failure.
    """
    for _, members in groupby(jobs, lambda job: job.probe.family):
        family = _Family(supervisor, record, hooks)
        family.run(list(members))
        if not keeps_worker:
            family.shorten_commands()


def run_share(agenda: Agenda, share: Share, hooks: Hooks) -> None:
    """Run one card's share of the agenda. The run itself tells of its start and its progress."""

    def say(text: str) -> None:
        hooks.say(f"Device {share.board}: {text}")

    with suppress(Revoked):
        run_agenda(agenda.for_share(share), Hooks(say, attempt=hooks.attempt, finish=hooks.finish))


class _Family:
    """Runs the jobs of the probes that have a worker in common."""

    def __init__(self, supervisor: Supervisor, record: Record, hooks: Hooks) -> None:
        self._supervisor = supervisor
        self._record = record
        self._hooks = hooks
        self._outcomes: dict[str, list[Outcome]] = {}  # of each job that is not finished
        self._attempts = Attempts(supervisor, record, hooks.say, hooks.attempt)
        self._failures: list[Failure] = []  # that came after other cases

    def run(self, jobs: Sequence[Job]) -> None:
        left = {str(job): self._record.left_of(job) for job in jobs}  # all of each, unless the run is resumed
        for name, job in left.items():
            self._outcomes[name] = self._record.restored(job) or _of_listing(job)
            for outcome in self._outcomes[name]:
                self._attempts.compile_errors.learn(outcome)

        # The smallest cases go under the watcher together, since that needs a worker of its own.
        for job in left.values():
            if job.smallest:
                self._take_step(job, Step.WATCHER)

        held_back: dict[str, str | None] = {}  # why, by probe
        for job in jobs:
            why_not = None if job.smallest else held_back.get(job.probe.name)
            if job.drawn_jobs and not why_not:
                scan = Scan(left[str(job)], self._attempts, self._supervisor, self._record, self._hooks.say)
                self._outcomes[str(job)] = scan.run()
            elif job.is_profile:
                if self._record.is_open(job) and not (why_not or self._supervisor.lost):
                    self._hooks.say(f"Profiling {job.probe.name}.")
                    self._outcomes[str(job)].append(profiled(job, self._supervisor, self._record))
            elif not why_not:
                for step in job.steps:
                    self._take_step(left[str(job)], step)
                job = replace(job, presumed_faults=self._attempts.compile_errors.presumed(job))
            rows = self._finish(job, self._supervisor.lost or why_not)
            if job.smallest and not held_back.get(job.probe.name):
                held_back[job.probe.name] = holds_back(rows)

    def _finish(self, job: Job, stopped: str | None) -> list[Row]:
        """Give the job its rows. The command of a failure first has all the cases that its worker ran before it."""
        outcomes = self._outcomes.pop(str(job))
        if not job.drawn_jobs:
            for failure in self._attempts.trail.failures(job, rows_of(job, outcomes, stopped), outcomes):
                if failure.earlier:
                    self._record.reproduce_with(job, failure.endings, failure.after(failure.earlier))
                    self._failures.append(failure)
        return self._hooks.finish(self._record, job, outcomes, stopped)

    def shorten_commands(self) -> None:
        """Leave the earlier cases out of a command where a wrong result comes without them.

        This takes new workers. So it waits until the last case has met the state that the others left.
        """
        replays = Replays(self._supervisor, self._record, self._hooks.say)
        for failure in self._failures:
            if failure.is_wrong_result and not failure.has_hung:  # a crash has had the retries that the user allows
                needed = replays.needed_by(failure)
                self._record.reproduce_with(failure.job, failure.endings, failure.after(needed))

    def _take_step(self, job: Job, step: Step) -> None:
        self._attempts.take_step(job, step, self._outcomes[str(job)], partial(self._record.note, job))


def _of_listing(job: Job) -> list[Outcome]:
    """The tries at listing a probe that never got through, as the outcomes of the job that stands for its cases."""
    if not job.promises:
        return []
    now = datetime.now(timezone.utc)
    return [
        Outcome(Request(job, Step.EXECUTE, tuple(job.promises), number), now, fault=fault)
        for number, fault in enumerate(job.listing_faults, 1)
    ]
