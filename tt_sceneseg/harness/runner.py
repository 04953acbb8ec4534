"""A plan from its first request to its last row, with or without Prefect."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import groupby

from tt_sceneseg.harness import standing
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.share import Pulse, Revoked, Share
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.worker.messages import Fault, Job, Request, Step


def attempt(supervisor: Supervisor, request: Request, earlier: Sequence[Outcome]) -> Outcome:
    return standing.against_stock(supervisor.attempt(request), earlier)


@dataclass(frozen=True)
class Hooks:
    """The flow puts Prefect tasks in place of the last two."""

    say: Callable[[str], None] = print
    saved: Callable[[Job, list[Row]], None] = lambda job, rows: None  # a case's rows are on the disk
    started: Callable[[str], None] = lambda run_id: None
    attempt: Callable[[Supervisor, Request, Sequence[Outcome]], Outcome] = attempt
    finish: Callable[[Record, Job, Sequence[Outcome], str | None], list[Row]] = Record.finish


def run_agenda(agenda: Agenda, hooks: Hooks, spare: WorkerProcess | None = None) -> str:
    """Returns the run's id."""
    tick = Pulse(agenda.share) if agenda.share else lambda: None
    with ExitStack() as stack:
        record = stack.enter_context(Record(agenda, hooks.saved))
        hooks.started(record.run_id)
        supervisor = Supervisor(
            agenda.target, agenda.context, record.folder, agenda.options.timeout, hooks.say, spare, tick
        )
        stack.enter_context(supervisor)
        for _, family in groupby(agenda.jobs, lambda job: job.probe.family):
            _run_family(list(family), supervisor, record, hooks)
        if agenda.profiles and not supervisor.lost:
            hooks.say("Profiling the fast frame.")
            if isinstance(programs := supervisor.call("profile", "fast"), Fault):  # an estimate never fails a night
                hooks.say(f"The frame could not be profiled: {programs}")
            else:
                record.keep_profile(programs)
    return record.run_id


def run_share(agenda: Agenda, share: Share, hooks: Hooks) -> None:
    """The run itself tells of its start and its progress."""

    def say(text: str) -> None:
        hooks.say(f"Device {share.board}: {text}")

    with suppress(Revoked):
        run_agenda(agenda.for_share(share), Hooks(say, attempt=hooks.attempt, finish=hooks.finish))


def _run_family(jobs: list[Job], supervisor: Supervisor, record: Record, hooks: Hooks) -> None:
    def take(job: Job, step: Step, outcomes: list[Outcome]) -> list[Outcome]:
        """Try the step until every variant is past it or given up. Returns the outcomes with the new ones."""
        while not supervisor.lost and (request := standing.next_request(job, step, outcomes)):
            outcome = hooks.attempt(supervisor, request, outcomes)
            record.learn(supervisor.facts)
            if not outcome.passed:
                hooks.say(f"{job} {outcome.variant or step.value}: {outcome.word.replace('_', ' ')}: {outcome.reason}")
                record.put(job, [*outcomes, outcome])
            if outcome.fault and outcome.fault.may_have_harmed_the_device:
                record.save()  # first, because a reset can freeze the host
                outcome = replace(outcome, recovery=supervisor.recover(outcome.fault))
            outcomes = [*outcomes, outcome]
        return outcomes

    left = {str(job): record.left_of(job) for job in jobs}
    # The smallest cases go under the watcher together, since that needs a worker of its own.
    watched = {name: take(job, Step.WATCHER, []) for name, job in left.items() if job.smallest}
    held_back: dict[str, str | None] = {}  # why, by probe
    for job in jobs:
        outcomes, reason = watched.pop(str(job), []), None if job.smallest else held_back.get(job.probe.name)
        for step in () if reason else job.steps:
            outcomes = take(left[str(job)], step, outcomes)
        rows = hooks.finish(record, job, outcomes, supervisor.lost or reason)
        if job.smallest:
            held_back[job.probe.name] = held_back.get(job.probe.name) or standing.holds_back(rows)
