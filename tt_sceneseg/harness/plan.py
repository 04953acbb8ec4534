"""What a run was asked to do, checked before any device work."""

import fnmatch
import hashlib
import json
import math
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg import device
from tt_sceneseg.errors import InputError
from tt_sceneseg.harness.rig import reset_command
from tt_sceneseg.host.samples import Sample
from tt_sceneseg.probes.case import Case, Context
from tt_sceneseg.probes.loader import BUILT_IN, Probe
from tt_sceneseg.reference.assets import WeightsFile
from tt_sceneseg.reference.config import channel_statistics
from tt_sceneseg.results import store

WATCHER_S, TASK_S = 600, 900
SLOW_SIMULATOR = 4  # an expensive case there has hundreds of programs to compile on its first night


@dataclass(frozen=True)
class Options:
    """The flow's parameters; `flows.nightly` describes them."""

    backend: str = "auto"
    device: int = 0
    probe: tuple[str, ...] = ()
    case: tuple[str, ...] = ()
    smallest: bool = False
    weights: str = "auto"
    samples: tuple[str, ...] = ()
    channel_order: str = "bgr"
    results: str = "data/results"
    timeout: float | None = None
    retries: int = 1
    seed: int = 0
    fail_on_regression: bool = False
    scan: int = 0

    def __post_init__(self) -> None:
        channel_statistics(self.channel_order)
        for name in ("device", "retries", "seed", "scan"):
            if not 0 <= getattr(self, name) < 2**63:
                raise InputError(f"{name} must be a whole number from 0 to 2**63 - 1, not {getattr(self, name)}")
        if self.timeout is not None and not (math.isfinite(self.timeout) and 0 < self.timeout <= 1e6):
            raise InputError(f"timeout must be above 0 and at most a million seconds, not {self.timeout}")


@dataclass(frozen=True)
class Job:
    probe: Probe
    case: Case
    smallest: bool

    def __str__(self) -> str:
        return f"{self.probe.name} {self.case.id}"


class Plan:
    def __init__(self, options: Options, weights: WeightsFile, samples: tuple[Sample, ...]) -> None:
        self.options, self.weights = options, weights
        self.backend = device.choose_backend(options.backend, options.device)
        reset_command(self.backend, options.device)
        self.context = Context(self.backend, options.seed, options.channel_order, weights.path, samples, options.scan)
        specs = [*(options.probe or BUILT_IN), *(["scan"] if options.scan else [])]
        self.probes = list(dict.fromkeys(map(Probe.find, specs)))
        for name, count in Counter(probe.name for probe in self.probes).items():
            if count > 1:
                raise InputError(f"two probe files are named {name}.py, and would share one history; rename one")
        self.jobs = self._jobs()
        self.root = Path(options.results).expanduser().absolute()
        store.create(self.root)

    def _jobs(self) -> list[Job]:
        jobs = []
        for probe in self.probes:
            cases = sorted(probe.cases(self.context), key=lambda case: not case.smallest)
            jobs += [Job(probe, case, case.smallest or case is cases[0]) for case in cases]
        jobs = [job for job in jobs if job.smallest or not self.options.smallest]
        ids = list(dict.fromkeys(job.case.id for job in jobs))
        chosen = set() if self.options.case else set(ids)
        for wanted in self.options.case:
            found = [wanted] if wanted in ids else fnmatch.filter(ids, wanted) or fnmatch.filter(ids, f"{wanted}_*")
            if not found:
                raise InputError(f"unknown case {wanted!r}; the chosen probes have: {', '.join(ids)}")
            chosen.update(found)
        return [job for job in jobs if job.case.id in chosen]

    def seconds(self, job: Job, step: str) -> float:
        slow = self.backend == "sim" and any(promise.expensive for promise in job.case.promises().values())
        return self.options.timeout or (WATCHER_S if step == "watcher" else TASK_S) * (SLOW_SIMULATOR if slow else 1)

    def selection(self) -> str:
        """The same for runs that were asked for the same cases, so that a case missing from one has vanished."""
        options = self.options
        asked = [
            sorted(probe.name for probe in self.probes) if options.probe else [],
            sorted(options.case),
            options.smallest,
        ]
        return hashlib.sha256(json.dumps([*asked, self._samples(), bool(options.scan)]).encode()).hexdigest()[:12]

    def command(self, job: Job) -> str:
        """What runs this case again."""
        options, weights = self.options, self.weights
        flags = {"backend": self.backend, "probe": job.probe.spec, "case": job.case.id, "seed": options.seed}
        flags |= {
            "weights": weights.path if weights.source == "file" else weights.source,
            "channel-order": options.channel_order,
        }
        flags |= {name: getattr(options, name) for name in ("device", "timeout", "scan") if getattr(options, name)}
        words = [word for name, value in flags.items() for word in (f"--{name}", str(value))]
        return shlex.join(
            ["tt-sceneseg", "run", *words, *(word for path in self._samples() for word in ("--samples", path))]
        )

    def _samples(self) -> list[str]:
        return [str(Path(each).expanduser().absolute()) for each in self.options.samples]
