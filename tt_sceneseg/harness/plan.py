"""What a run will do, checked before any device work."""

import hashlib
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tt_sceneseg import files
from tt_sceneseg.contract.case import Context
from tt_sceneseg.errors import InputError
from tt_sceneseg.execution.messages import Job, Step, plain_text
from tt_sceneseg.harness import provenance, selection
from tt_sceneseg.harness.earlier import Earlier, Manifest, recall
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.worker_process import WorkerProcess
from tt_sceneseg.host.samples import Sample, load_samples
from tt_sceneseg.reference import assets
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.results.rows import Setting
from tt_sceneseg.target import SLOW_DISPATCH, Target, choose_target


@dataclass(frozen=True)
class Plan:
    options: Options  # with nothing left to `auto` or to the working directory
    target: Target
    context: Context
    jobs: tuple[Job, ...]
    setting: Setting

    @property
    def profiles(self) -> bool:
        """A run of the whole `network` probe on a device also profiles the frame."""
        narrowed = self.options.case or self.options.smallest or self.options.variant or self.options.failed_in
        has_network = any(job.probe.name == "network" for job in self.jobs)
        return has_network and not narrowed and self.target.on_device and self.target.has_traces

    @property
    def manifest(self) -> Manifest:
        setting, context = self.setting, self.context
        parts = {
            "code": [provenance.package_hash(), *sorted({job.labels["kernel_hash"] for job in self.jobs})],
            "software": [setting.ttnn_version, setting.sfpi_version, setting.torch_version],
            "device": [self.target.name, setting.board_id or setting.host],
            "weights": setting.weights_hash,
            "samples": [sample.sha256 for sample in context.samples],
            "seed": context.seed,
            "channel order": context.order,
            "cases": [context.scan_examples, *([str(job), *job.promises] for job in self.jobs)],
        }
        return Manifest(options=self.options, fingerprint={name: _digest(part) for name, part in parts.items()})


def prepare(given: Options, spare: WorkerProcess | None = None) -> Plan:
    earlier = recall(given)
    options = earlier.options
    samples = load_samples(options.samples, options.channel_order)
    return make_plan(earlier, checked_weights(options.weights), samples, spare)


def checked_weights(choice: str) -> assets.WeightsFile:
    found = assets.find_weights(choice)
    if found.source != "seeded":  # which we wrote ourselves
        load_weights(found.path)
    return found


def make_plan(
    earlier: Earlier, weights: assets.WeightsFile, samples: tuple[Sample, ...], spare: WorkerProcess | None = None
) -> Plan:
    asked = earlier.options
    target, probes = choose_target(asked.backend, asked.device), selection.probes_of(asked)
    if not (target.has_traces or target.simulated):
        raise InputError(f"{SLOW_DISPATCH} is set, so no trace would be checked and nothing timed; unset it")
    options = asked.model_copy(
        update={
            "backend": target.name,
            "probe": [probe.spec for probe in probes] if asked.probe else [],
            "weights": str(weights.path) if weights.source == "file" else weights.source,
            "samples": [str(Path(each).expanduser().absolute()) for each in asked.samples],
            "results": str(asked.root),
        }
    )
    context = Context(target.name, options.seed, options.channel_order, weights.path, samples, options.scan)
    commits = {probe: provenance.git_state(Path(__file__ if probe.module else probe.spec)) for probe in probes}
    jobs = tuple(
        replace(
            job,
            labels={**job.labels, **commits[job.probe], "reproduce": _command(options, job)},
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
        **options.model_dump(include={"seed", "device", "channel_order"}),
        time_unit=target.time_unit,
        weights_hash=files.sha256(weights.path),
        weights_source=weights.source,
        selection=_selection(options, [probe.name for probe in probes]),
    )
    plan = Plan(options, target, context, jobs, setting)
    if before := earlier.fingerprint:
        changed = [name for name, now in plan.manifest.fingerprint.items() if before.get(name) != now]
        if changed:
            raise InputError(f"run {options.resume} cannot be resumed: its {' and '.join(changed)} changed")
    return plan


def _selection(options: Options, probes: Sequence[str]) -> str:
    """The same for runs that were asked for the same cases, so that a case missing from one has vanished."""
    asked = [sorted(probes) if options.probe else [], sorted(options.case), options.smallest, options.samples]
    narrower = filter(None, [sorted(options.variant), options.failed_in])  # absent from the hashes of version 1
    return _digest([*asked, bool(options.scan), *narrower])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _command(options: Options, job: Job) -> str:
    """What runs this case again."""
    flags: dict[str, Any] = {
        "backend": options.backend,
        "probe": job.probe.spec,
        "case": job.case,
        "seed": options.seed,
    }
    flags |= {"weights": options.weights, "channel-order": options.channel_order}
    flags |= options.model_dump(include={"device", "timeout", "scan"}, exclude_defaults=True)
    pairs = [*flags.items(), *(("samples", path) for path in options.samples)]
    words = [word for name, value in pairs for word in (f"--{name}", str(value))]
    return plain_text(shlex.join(["tt-sceneseg", "run", *words]))
