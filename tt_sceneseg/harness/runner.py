"""An agenda from its first request to its last row, with or without Prefect."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import groupby

from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.holding_back import CompileErrors, holds_back
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.share import Pulse, Revoked, Share
from tt_sceneseg.harness.standing import against_stock, next_request
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Fault, Job, Probe, Request, Step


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
            if agenda.profiled and not supervisor.lost:
                _profile(agenda.profiled, supervisor, record, hooks)
    return record.run_id


def run_jobs(jobs: Sequence[Job], supervisor: Supervisor, record: Record, hooks: Hooks) -> None:
    """Run these jobs on the supervisor's device, and give the record their rows."""
    for _, family in groupby(jobs, lambda job: job.probe.family):
        _Family(supervisor, record, hooks).run(list(family))


def run_share(agenda: Agenda, share: Share, hooks: Hooks) -> None:
    """Run one card's share of the agenda. The run itself tells of its start and its progress."""

    def say(text: str) -> None:
        hooks.say(f"Device {share.board}: {text}")

    with suppress(Revoked):
        run_agenda(agenda.for_share(share), Hooks(say, attempt=hooks.attempt, finish=hooks.finish))


def _profile(probe: Probe, supervisor: Supervisor, record: Record, hooks: Hooks) -> None:
    """Keep the probe's profile with the run. It is an estimate, and so never fails a night."""
    hooks.say(f"Profiling {probe.name}.")
    programs = supervisor.call(f"{probe.module}:profile")
    if isinstance(programs, Fault):
        hooks.say(f"{probe.name} could not be profiled: {programs}")
    else:
        record.keep_profile(programs)


class _Family:
    """Runs the jobs of the probes that have a worker in common."""

    def __init__(self, supervisor: Supervisor, record: Record, hooks: Hooks) -> None:
        self._supervisor = supervisor
        self._record = record
        self._hooks = hooks
        self._outcomes: dict[str, list[Outcome]] = {}  # of each job that is not finished
        self._compile_errors = CompileErrors()

    def run(self, jobs: Sequence[Job]) -> None:
        left = {str(job): self._record.left_of(job) for job in jobs}  # all of each, unless the run is resumed
        for name, job in left.items():
            self._outcomes[name] = self._record.restored(job) or _of_listing(job)
            for outcome in self._outcomes[name]:
                self._compile_errors.learn(outcome)

        # The smallest cases go under the watcher together, since that needs a worker of its own.
        for job in left.values():
            if job.smallest:
                self._take_step(job, Step.WATCHER)

        held_back: dict[str, str | None] = {}  # why, by probe
        for job in jobs:
            why_not = None if job.smallest else held_back.get(job.probe.name)
            if not why_not:
                for step in job.steps:
                    self._take_step(left[str(job)], step)
                job = replace(job, presumed_faults=self._compile_errors.presumed(job))
            stopped = self._supervisor.lost or why_not
            rows = self._hooks.finish(self._record, job, self._outcomes.pop(str(job)), stopped)
            if job.smallest and not held_back.get(job.probe.name):
                held_back[job.probe.name] = holds_back(rows)

    def _take_step(self, job: Job, step: Step) -> None:
        """Try the step until every variant is past it or given up."""
        outcomes = self._outcomes[str(job)]
        while not self._supervisor.lost:
            request = next_request(job, step, outcomes, self._compile_errors.worth_trying(job))
            if request is None:
                return
            outcome = self._attempt(request, outcomes)
            outcomes.append(outcome)
            self._compile_errors.learn(outcome)
            self._record.learn(self._supervisor.facts)
            self._record.note(job, outcomes)
            if outcome.passed:
                continue
            self._hooks.say(
                f"{job} {outcome.variant or step.value}: {outcome.word.replace('_', ' ')}: {outcome.reason}"
            )
            self._record.save()  # before any reset, which can freeze the host
            if outcome.fault and outcome.fault.may_have_harmed_the_device:
                outcomes[-1] = replace(outcome, recovery=self._supervisor.recover(outcome.fault))
                self._record.note(job, outcomes)

    def _attempt(self, request: Request, earlier: Sequence[Outcome]) -> Outcome:
        """Make one attempt. A wrong result is saved at once, since the attempt may hang and the run be killed."""
        is_saved = False

        def save_if_wrong(so_far: Outcome) -> None:
            nonlocal is_saved
            so_far = against_stock(so_far, earlier)
            if so_far.measurement.problems and not is_saved:
                self._record.note(request.job, [*earlier, so_far])
                self._record.save()
                is_saved = True

        def attempt() -> Outcome:
            return against_stock(self._supervisor.attempt(request, save_if_wrong), earlier)

        return self._hooks.attempt(request, attempt)


def _of_listing(job: Job) -> list[Outcome]:
    """The tries at listing a probe that never got through, as the outcomes of the job that stands for its cases."""
    if not job.promises:
        return []
    now = datetime.now(timezone.utc)
    return [
        Outcome(Request(job, Step.EXECUTE, tuple(job.promises), number), now, fault=fault)
        for number, fault in enumerate(job.listing_faults, 1)
    ]
