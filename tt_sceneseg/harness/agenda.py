"""What a run will do, checked before any device work."""

import hashlib
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tt_sceneseg.contract.case import Context
from tt_sceneseg.hardware import card
from tt_sceneseg.hardware.target import SLOW_DISPATCH, Target, choose_target, target_named
from tt_sceneseg.harness import provenance, selection
from tt_sceneseg.harness.earlier import Earlier, Manifest, recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.share import Share
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.host.samples import Sample, load_samples
from tt_sceneseg.reference import assets
from tt_sceneseg.reference.weights import load_weights, weights_hash
from tt_sceneseg.results.store.rows import Setting
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Step, plain_text

SHARED = ("code", "weights", "samples")  # by all hosts of a run


@dataclass(frozen=True)
class Agenda:
    options: Options  # with nothing left to `auto` or to the working directory
    target: Target
    context: Context
    jobs: tuple[Job, ...]
    setting: Setting
    share: Share | None = None  # if it is one card's part of a run

    @property
    def profiles(self) -> bool:
        """A run of the whole `network` probe on a device also profiles the frame."""
        if self.share:
            return self.share.profiles
        narrowed = self.options.case or self.options.smallest or self.options.variant or self.options.failed_in
        has_network = any(job.probe.name == "network" for job in self.jobs)
        return has_network and not narrowed and self.target.on_device and self.target.has_traces

    @property
    def manifest(self) -> Manifest:
        setting, context = self.setting, self.context
        parts = {
            "code": [provenance.package_hash(), *sorted({job.labels["kernel_hash"] for job in self.jobs})],
            "software": [setting.ttnn_version, setting.sfpi_version, setting.torch_version],
            "device": [self.target.name, None if self.options.devices else setting.board_id or setting.host],
            "weights": setting.weights_hash,
            "samples": [sample.sha256 for sample in context.samples],
            "seed": context.seed,
            "channel order": context.order,
            "cases": [context.scan_examples, *([str(job), *job.promises] for job in self.jobs)],
        }
        return Manifest(options=self.options, fingerprint={name: _digest(part) for name, part in parts.items()})

    def narrowed(self, variants: Mapping[str, Sequence[str]]) -> "Agenda":
        jobs = (selection.narrowed(job, variants[str(job)]) for job in self.jobs if str(job) in variants)
        return replace(self, jobs=tuple(jobs))

    def for_share(self, share: Share) -> "Agenda":
        target, agenda = choose_target(self.target.name, share.device), self.narrowed(share.variants)
        if differing := [name for name in SHARED if agenda.manifest.fingerprint[name] != share.fingerprint[name]]:
            raise InputError(f"its {' and '.join(differing)} are not those of the run")
        options = self.options.model_copy(update={"device": target.index, "resume": None})
        jobs = (
            replace(job, labels={**job.labels, "reproduce": command(options, job.probe.spec, job.case)})
            for job in agenda.jobs
        )
        setting = self.setting.model_copy(update=target.identity() | {"device": target.index})
        return Agenda(options, target, self.context, tuple(jobs), setting, share)


def first_target(options: Options) -> Target:
    """Every device of this host that is asked for must be usable. Those of other hosts answer for themselves."""
    numbers = [int(board) for board in options.boards if board.isdigit()] if options.devices else [options.device]
    if not numbers and options.backend == "auto":
        raise InputError("name the backend: `auto` would ask this host, and the devices are on others")
    targets = [choose_target(options.backend, number) for number in numbers]
    if options.devices and [each.index for each in targets] != numbers:
        raise InputError(f"card 0 is hidden by {card.VISIBLE}; leave it out of the devices")
    return targets[0] if targets else target_named(options.backend)


def prepare(given: Options, spare: WorkerProcess | None = None) -> Agenda:
    earlier = recall(given)
    options = earlier.options
    samples = load_samples(options.samples, options.channel_order)
    return make_agenda(earlier, checked_weights(options.weights), samples, spare)


def checked_weights(choice: str) -> assets.WeightsFile:
    found = assets.find_weights(choice)
    if found.source != "seeded":  # which we wrote ourselves
        load_weights(found.path)
    return found


def pinned(asked: Options, target: Target, weights: assets.WeightsFile) -> Options:
    """With nothing left to `auto` or to the working directory."""
    absolute = {
        "probe": [each if not each.endswith(".py") else _absolute(each) for each in dict.fromkeys(asked.probe)],
        "samples": [_absolute(each) for each in asked.samples],
        "results": str(asked.root),
    }
    source = str(weights.path) if weights.source == "file" else weights.source
    return asked.model_copy(update=absolute | {"backend": target.name, "device": target.index, "weights": source})


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def make_agenda(
    earlier: Earlier, weights: assets.WeightsFile, samples: tuple[Sample, ...], spare: WorkerProcess | None = None
) -> Agenda:
    asked = earlier.options
    target, probes = first_target(asked), selection.probes_of(asked)
    if not (target.has_traces or target.simulated):
        raise InputError(f"{SLOW_DISPATCH} is set, so no trace would be checked and nothing timed; unset it")
    options = pinned(asked, target, weights)
    context = Context(target.name, options.seed, options.channel_order, weights.path, samples, options.scan)
    commits = {probe: provenance.git_state(probe) for probe in probes}
    jobs = tuple(
        replace(
            job,
            labels={**job.labels, **commits[job.probe], "reproduce": command(options, job.probe.spec, job.case)},
            steps=(
                *[Step.WATCHER] * (job.smallest or options.watcher),
                Step.EXECUTE,
                *[Step.TIMING] * target.has_traces,
            ),
            retries=options.retries,
            watch_all=options.watcher,
        )
        for job in selection.select(selection.list_jobs(probes, target, context, spare), options, earlier.only)
    )
    setting = Setting(
        **provenance.describe(target),
        **options.model_dump(include={"seed", "device", "channel_order", "fail_on_regression"}),
        time_unit=target.time_unit,
        time_source=target.time_source,
        weights_hash=weights_hash(weights.path),
        weights_source=weights.source,
        selection=_selection(options, [probe.name for probe in probes]),
    )
    agenda = Agenda(options, target, context, jobs, setting)
    if before := earlier.fingerprint:
        changed = [name for name, now in agenda.manifest.fingerprint.items() if before.get(name) != now]
        if changed:
            raise InputError(f"run {options.resume} cannot be resumed: its {' and '.join(changed)} changed")
    return agenda


def _selection(options: Options, probes: Sequence[str]) -> str:
    """The same for runs that were asked for the same cases, so that a case missing from one has vanished."""
    asked = [sorted(probes) if options.probe else [], sorted(options.case), options.smallest, options.samples]
    narrower = filter(None, [sorted(options.variant), options.failed_in])  # absent from the hashes of version 1
    return _digest([*asked, bool(options.scan), *narrower])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def command(options: Options, probe: str, case: str) -> str:
    """What runs this case again."""
    flags: dict[str, Any] = {"backend": options.backend, "probe": probe, "case": case, "seed": options.seed}
    flags |= {"weights": options.weights, "channel-order": options.channel_order, "results": options.results}
    flags |= options.model_dump(include={"device", "timeout", "scan", "ref"}, exclude_defaults=True)
    pairs = [*flags.items(), *(("samples", path) for path in options.samples)]
    words = [word for name, value in pairs for word in (f"--{name}", str(value))]
    return plain_text(shlex.join(["tt-sceneseg", "run", *words]))
