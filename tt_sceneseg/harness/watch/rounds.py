"""A watch: what it keeps from one round to the next, and the steps of a round."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from tt_sceneseg.harness import printing, selection
from tt_sceneseg.harness.agenda import Agenda, agenda_of, first_target, pinned, require_traces
from tt_sceneseg.harness.earlier import Earlier
from tt_sceneseg.harness.listing import sizes_asked
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.runner import Hooks, run_jobs
from tt_sceneseg.harness.supplies import Supplier, Supplies
from tt_sceneseg.harness.watch.first_verdict import first_verdict
from tt_sceneseg.harness.watch.focus import under_work
from tt_sceneseg.harness.watch.kept_device import KeptDevice, reader_of
from tt_sceneseg.harness.watch.watched_files import SOURCE_SUFFIXES, Reader, WatchedFiles
from tt_sceneseg.results.analysis.verdict import NOT_ALL_MEASURED
from tt_sceneseg.results.store.rows import Row
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.files import PACKAGE
from tt_sceneseg.worker.messages import Blame, Fault, FaultKind, Job, Probe, Request, Step
from tt_sceneseg.worker.watch.journal import CPP

IDLE_S = 1800  # without a save, after which the device is given up. Not everybody who wants it takes our lock.
BAD_INPUT = 2


class NoAgenda(Exception):
    """The round cannot go on to its checks. The next save may mend that."""

    def __init__(self, reason: str, exit_status: int) -> None:
        super().__init__(reason)
        self.exit_status = exit_status


class Watch:
    """Call `begin_round`, `agenda`, `run`, `end_round` and `wait` in turn. `agenda` and `run` may raise `Outdated`."""

    def __init__(
        self, earlier: Earlier, supplier: Supplier, results: Path, shared_folder: Path, say: Callable[[str], None]
    ) -> None:
        """Refuse what no save could mend. Each round is a run in `results`."""
        self.has_failed = False  # a check of this round has
        self.target = first_target(earlier.options)
        self.workers_folder = results / "runs" / f"watch-{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-{os.getpid()}"
        self._earlier = earlier
        self._options = earlier.options
        self._probes = selection.probes_of(self._options)
        require_traces(self.target)
        self._supplies = Supplies(supplier, self.target.name, pinned(self._options, self.target))
        self._results = results
        self._shared_folder = shared_folder
        self._say = say

        ours = [path for path in PACKAGE.rglob("*") if path.suffix in SOURCE_SUFFIXES and not path.name.startswith(".")]
        probe_files = [Path(probe.spec) for probe in self._probes if not probe.module]
        self._files = WatchedFiles(shared_folder, [*probe_files, *ours])
        self._kept_device: KeptDevice | None = None
        self._changed: set[Path] = set()  # before this round
        self._jobs: Sequence[Job] = ()  # as they were last listed
        self._failed: set[Reader] = set()
        self._usual_s: dict[Reader, float] = {}  # what each first verdict last took
        self._first_outcomes: list[Outcome] = []

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._give_up_device(kind)

    def begin_round(self) -> set[Path]:
        """Wait for a save to be over, and return the files that it changed."""
        self.has_failed = False
        self._first_outcomes = []
        self._changed = self._files.begin_round()
        return self._changed

    def agenda(self) -> Agenda:
        """Give the first verdict, and then make the agenda of all the checks.

        Listing takes time, so the variant is chosen from the last round's jobs if there are any.
        """
        self._device.begin_round(self._changed)
        if self._jobs:
            self._give_first_verdict()
        listed = [job for probe in self._probes for job in self._jobs_of(probe) if not job.is_profile]
        try:
            self._jobs = selection.select(listed, self._options, self._earlier.only)
        except InputError as error:
            raise NoAgenda(str(error), BAD_INPUT) from None
        self._print_if_wanted()
        if not self._first_outcomes:
            self._give_first_verdict()

        agenda = agenda_of(self._earlier, self.target, self._supplies, self._probes, listed)
        options = agenda.options.model_copy(update={"results": str(self._results)})
        agenda = replace(agenda, options=options, jobs=tuple(map(self._for_one_worker, agenda.jobs)))
        return printing.turned_on(agenda) if self.target.printing else agenda

    def run(self, agenda: Agenda, saved: Callable[[Job, list[Row]], None]) -> str:
        """Run all the checks, and return the id of their run."""

        def attempt(_request: Request, make_attempt: Callable[[], Outcome]) -> Outcome:
            outcome = make_attempt()
            self._learn(outcome)
            return outcome

        with _Record(agenda, saved, self._first_outcomes) as record:
            run_jobs(agenda.jobs, self._device, record, Hooks(self._say, saved, attempt=attempt), keeps_worker=True)
        return record.run_id

    def is_outdated(self) -> bool:
        """Say whether a file has been saved since the round began."""
        return self._files.have_changed()

    def end_round(self) -> None:
        self._device.end_round()

    def wait(self) -> None:
        """Wait for a save. Meanwhile the device goes to anybody who asks for it."""
        idle_until = time.monotonic() + IDLE_S
        for _ in self._files.waiting():
            if self._kept_device and (self._kept_device.is_wanted() or time.monotonic() > idle_until):
                self._give_up_device()
                self._say("The device is free for others now. The next save opens it again.")

    @property
    def _device(self) -> KeptDevice:
        """The device, after waiting for its lock if it has been given up."""
        if self._kept_device is None:
            folders = (self.workers_folder, self._shared_folder)
            self._kept_device = KeptDevice(self.target, self._supplies, self._options, *folders, self._files, self._say)
        return self._kept_device

    def _give_up_device(self, because_of: type[BaseException] | None = None) -> None:
        device = self._kept_device
        self._kept_device = None
        if device:
            device.__exit__(because_of)

    def _give_first_verdict(self) -> None:
        readers = {reader for path in self._changed for reader in self._files.readers.get(path, ())}
        jobs = [job.drawn_jobs[0] if job.drawn_jobs else job for job in self._jobs]
        job, variant = under_work(jobs, readers, self._failed)
        reader = Reader(job.probe.name, job.case, variant)
        usual_s = self._usual_s.get(reader) if self._may_suspect_a_hang(self._changed) else None
        self._first_outcomes = first_verdict(self._device, job, variant, self._options.retries, usual_s, self._say)
        for outcome in self._first_outcomes:
            self._learn(outcome)
            if not outcome.fault:
                self._usual_s[reader] = outcome.duration_s

    def _may_suspect_a_hang(self, changed: Collection[Path]) -> bool:
        """Only a simulator needs it, and an edit to Python may well make a case many times larger."""
        is_slow_to_notice = self.target.simulated and self.target.has_watcher
        has_own_wishes = self._options.timeout or self._options.watcher
        return is_slow_to_notice and not has_own_wishes and all(path.suffix in CPP for path in changed)

    def _learn(self, outcome: Outcome) -> None:
        self.has_failed = self.has_failed or bool(outcome.measurement.problems)
        if outcome.passed:
            self._failed.discard(reader_of(outcome.request))
        else:
            self._failed.add(reader_of(outcome.request))

    def _jobs_of(self, probe: Probe) -> list[Job]:
        if self._device.lost:
            raise NoAgenda(self._device.lost, NOT_ALL_MEASURED)
        answer = self._device.jobs_of(probe, sizes_asked(self._options, self._earlier.only or ()))
        if not isinstance(answer, Fault):
            return answer
        if answer.kind is FaultKind.ERROR:
            raise NoAgenda(answer.reason, BAD_INPUT)
        if answer.blame is Blame.DEVICE:
            raise NoAgenda(answer.reason, NOT_ALL_MEASURED)
        raise NoAgenda(f"probe {probe.spec} could not be listed: {answer.reason}", NOT_ALL_MEASURED)

    def _print_if_wanted(self) -> None:
        """Turn DPRINT on or off. ttnn reads that as it starts, so it takes a new worker."""
        is_wanted = printing.is_wanted(self.target, self._jobs)
        if is_wanted != self.target.printing:
            self._give_up_device()
            self.target = replace(self.target, printing=is_wanted)
        if is_wanted:
            self._say(printing.NOTICE)

    def _for_one_worker(self, job: Job) -> Job:
        """Give the job with only the steps that one worker can take: all under the watcher, or none."""
        job = replace(job, drawn_jobs=tuple(map(self._for_one_worker, job.drawn_jobs)))
        if self._options.watcher:
            return replace(job, steps=(Step.WATCHER,))
        return replace(job, steps=tuple(step for step in job.steps if step is not Step.WATCHER))


class _Record(Record):
    """A round's record. The faults of the first verdict count as tries, so that a hang is not waited for again."""

    def __init__(self, agenda: Agenda, saved: Callable[[Job, list[Row]], None], first: Sequence[Outcome]) -> None:
        super().__init__(agenda, saved)
        self._faulty = [outcome for outcome in first if outcome.fault]

    def restored(self, job: Job) -> list[Outcome]:
        outcomes = []
        for outcome in self._faulty:
            request = outcome.request
            if str(request.job) == str(job) and request.variants[0] in job.promises:
                outcomes.append(replace(outcome, request=replace(request, job=job, step=job.steps[0])))
        return outcomes
