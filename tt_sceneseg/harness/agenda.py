"""What a run will do. Everything that can be refused is refused here, before any device work."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tt_sceneseg.contract.context import FoundWeights, Supply
from tt_sceneseg.hardware import card
from tt_sceneseg.hardware.target import SLOW_DISPATCH, Target, choose_target, target_named
from tt_sceneseg.harness import listing, provenance, selection
from tt_sceneseg.harness.earlier import Earlier, Manifest, recall
from tt_sceneseg.harness.options import NAMED_WEIGHTS, Options
from tt_sceneseg.harness.reproducing import Rerun, as_column, command
from tt_sceneseg.harness.share import Share
from tt_sceneseg.harness.supplies import Supplier, Supplies
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.results.store.rows import Setting
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Probe, Step

FOUND_ON_DEMAND: tuple[Supply, ...] = ("weights", "samples")
SAME_ON_ALL_HOSTS = ("code", *FOUND_ON_DEMAND)


@dataclass(frozen=True)
class Agenda:
    """The jobs of a run, and what they run on and with."""

    options: Options  # with nothing left to the working directory, and nothing that was found left to `auto`
    target: Target
    supplies: Supplies
    jobs: tuple[Job, ...]
    setting: Setting
    for_commands: Options  # the same, unless `check` has given the run a results folder of its own
    share: Share | None = None  # if it is one card's part of a run

    @property
    def manifest(self) -> Manifest:
        """What the run was started with. It has the supplies that have been found so far."""
        options = pinned(self.options, self.target, self.supplies.weights)
        return Manifest(options=options, fingerprint=self._fingerprint())

    def _fingerprint(self) -> dict[str, str]:
        setting = self.setting
        kernel_hashes = {job.labels.get("kernel_hash", "") for job in self.jobs}
        board = None if self.options.devices else setting.board_id or setting.host
        parts: dict[Any, Any] = {
            "code": [provenance.package_hash(), *sorted(kernel_hashes)],
            "software": [setting.ttnn_version, setting.sfpi_version, setting.torch_version],
            "device": [self.target.name, board],
            **self.supplies.hashes(),
            "seed": self.options.seed,
            "channel order": self.options.channel_order,
            "cases": [self.options.scan, *([str(job), *job.promises] for job in self.jobs)],
        }
        return {name: _digest(part) for name, part in parts.items()}

    def differs_from(self, fingerprint: Mapping[str, str]) -> list[str]:
        """The parts of another agenda's fingerprint that are not those of this one."""
        for supply in FOUND_ON_DEMAND:
            if supply in fingerprint:  # a probe may have asked for it late
                self.supplies.get(supply)
        ours = self._fingerprint()
        return [name for name, digest in fingerprint.items() if ours.get(name) != digest]

    def reproducing(self, rerun: Rerun, status: str) -> dict[str, str]:
        """The columns that say how a row of this status comes again. The command keeps the order of the probes."""
        probes = list(dict.fromkeys(job.probe for job in self.jobs))
        jobs = sorted(rerun.jobs, key=lambda job: probes.index(job.probe))
        cases = [(job.probe.name, job.case) for job in jobs]
        # A variant that did not run might leave another state, or end the worker.
        had_others = self.options.variant or any(set(job.promises) - set(rerun.variants) for job in jobs)
        variants = rerun.variants if had_others and len(jobs) > 1 else ()
        return {"reproduce": command(self.for_commands, cases, variants, status), "reproduce_cases": as_column(cases)}

    def narrowed(self, variants: Mapping[str, Sequence[str]]) -> "Agenda":
        """Only these variants, which are given by the name of their job."""
        jobs = [selection.narrowed(job, variants[str(job)]) for job in self.jobs if str(job) in variants]
        return replace(self, jobs=tuple(jobs))

    def for_share(self, share: Share) -> "Agenda":
        """The part of this agenda that one card is given, to be run on that card."""
        target = choose_target(self.target.name, share.device)
        part = self.narrowed(share.variants)
        differing = [name for name in part.differs_from(share.fingerprint) if name in SAME_ON_ALL_HOSTS]
        if differing:
            raise InputError(f"its {' and '.join(differing)} are not those of the run")
        options = self.options.model_copy(update={"device": target.index, "resume": None})
        for_commands = self.for_commands.model_copy(update={"device": target.index})
        jobs = tuple(_labelled(job, reproduce=_command(for_commands, job)) for job in part.jobs)
        setting = self.setting.model_copy(update=target.identity() | {"device": target.index})
        return Agenda(options, target, self.supplies, jobs, setting, for_commands, share)


def prepare(given: Options, supplier: Supplier, spare: WorkerProcess | None = None) -> Agenda:
    """Make the agenda for these options. A `spare` worker lists the first probes."""
    return make_agenda(recall(given), supplier, spare)


def make_agenda(earlier: Earlier, supplier: Supplier, spare: WorkerProcess | None = None) -> Agenda:
    """Make the agenda for options that `recall` has completed."""
    asked = earlier.options
    target = first_target(asked)
    probes = selection.probes_of(asked)
    require_traces(target)
    supplies = Supplies(supplier, target.name, pinned(asked, target))
    listed = listing.list_jobs(probes, target, supplies, asked, spare, earlier.only or ())
    return agenda_of(earlier, target, supplies, probes, listed)


def require_traces(target: Target) -> None:
    """Refuse a card that has been set up without traces."""
    if not (target.has_traces or target.simulated):
        raise InputError(f"{SLOW_DISPATCH} is set, so no trace would be checked and nothing timed; unset it")


def agenda_of(
    earlier: Earlier, target: Target, supplies: Supplies, probes: Sequence[Probe], listed: Sequence[Job]
) -> Agenda:
    """Make the agenda from all the jobs that the probes have listed."""
    asked = earlier.options
    chosen = selection.select(listed, asked, earlier.only)
    options = pinned(asked, target, supplies.weights)
    git_states = {probe: provenance.git_state(probe) for probe in probes}
    jobs = tuple(_scheduled(_labelled(job, **git_states[job.probe]), options, target) for job in chosen)
    setting = Setting(
        **provenance.describe(target),
        seed=options.seed,
        device=options.device,
        fail_on_regression=options.fail_on_regression,
        time_unit=target.time_unit,
        time_source=target.time_source,
        selection=_selection(options, probes, jobs),
    )
    agenda = Agenda(options, target, supplies, jobs, setting, for_commands=options)
    if earlier.fingerprint and (changed := agenda.differs_from(earlier.fingerprint)):
        raise InputError(f"run {options.resume} cannot be resumed: its {' and '.join(changed)} changed")
    return agenda


def first_target(options: Options) -> Target:
    """The run's first device. Every device of this host must be usable; those of other hosts answer for themselves."""
    if not options.devices:
        return choose_target(options.backend, options.device)
    numbers = [int(board) for board in options.boards if board.isdigit()]
    if not numbers:
        if options.backend == "auto":
            raise InputError("name the backend: `auto` would ask this host, and the devices are on others")
        return target_named(options.backend)
    targets = [choose_target(options.backend, number) for number in numbers]
    if [target.index for target in targets] != numbers:
        raise InputError(f"card 0 is hidden by {card.VISIBLE}; leave it out of the devices")
    return targets[0]


def pinned(asked: Options, target: Target, weights: FoundWeights | None = None) -> Options:
    """The options with absolute paths, and with the target and any weights that were found in place of `auto`."""
    choice = asked.weights
    if weights:
        choice = str(weights.path) if weights.source == "file" else weights.source
    probes = [_absolute(spec) if spec.endswith(".py") else spec for spec in dict.fromkeys(asked.probe)]
    return asked.model_copy(
        update={
            "backend": target.name,
            "device": target.index,
            "probe": probes,
            "weights": choice if choice in NAMED_WEIGHTS else _absolute(choice),
            "samples": [_absolute(source) for source in asked.samples],
            "results": str(asked.root),
        }
    )


def _command(options: Options, job: Job) -> str:
    return command(options, [(job.probe.name, job.case)])


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _labelled(job: Job, **labels: Any) -> Job:
    return replace(job, labels={**job.labels, **labels})


def _scheduled(job: Job, options: Options, target: Target) -> Job:
    """The job with the steps that it goes through in this run."""
    job = _labelled(job, reproduce=_command(options, job))
    if job.listing_faults:
        return replace(job, retries=options.retries)
    if job.is_profile or job.takes_hours:  # a watcher or another try would cost too much, and mend nothing
        return job
    steps = [Step.EXECUTE]
    if job.smallest or options.watcher:
        steps.insert(0, Step.WATCHER)
    if target.has_traces and not job.is_from_scan:
        steps.append(Step.TIMING)
    return replace(job, steps=tuple(steps), retries=options.retries, watch_all=options.watcher)


def _selection(options: Options, probes: Sequence[Probe], jobs: Sequence[Job]) -> str:
    """A hash that is the same for runs that were asked for the same cases. One that a run lacks has vanished."""
    names = sorted(probe.name for probe in probes) if options.probe else []
    asked = [names, sorted(options.case), options.smallest, options.samples, bool(options.scan)]
    unlisted = sorted(job.probe.name for job in jobs if job.listing_faults)  # their cases are unknown, and not gone
    # These count only where they are given, so that the hashes of format version 1 stay what they were.
    further = [sorted(options.variant), options.failed_in, unlisted]
    return _digest([*asked, *filter(None, further)])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
