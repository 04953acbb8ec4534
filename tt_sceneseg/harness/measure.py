"""What the worker does with a case: run the checks on a variant, or time the variants side by side."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.errors import UnsupportedError
from tt_sceneseg.harness import checks, compare
from tt_sceneseg.harness.trial import Trial, Witness

Stage = Callable[[str], None]


class Pace(NamedTuple):
    """Times are in the backend's unit."""

    quick: float  # a shorter call is timed ten at a time
    slow: float  # a case with a longer call gets `few` samples, and no warm-up
    samples: int
    few: int
    warm_up: int  # replays that do not count; a simulator has no caches to fill


PACES = {"card": Pace(1e6, 1e8, 15, 5, 1), "cpu": Pace(1e6, 2e8, 15, 2, 1), "sim": Pace(1e4, 1e4, 3, 1, 0)}


@dataclass
class Measurement:
    output: np.ndarray
    columns: dict[str, Any] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)  # by check, in the order in which they ran
    witness: Witness | None = None
    picture: np.ndarray | None = None


def examine(trial: Trial, stage: Stage, brief: bool = False) -> Measurement:
    """Run every check that applies. `brief` is for the watcher, whose work is done once each program has run."""
    stage(f"{trial.variant}: first call")
    result = Measurement(trial.output, trial.columns)
    result.columns["check_shape"] = trial.output.shape == trial.reference.shape
    if not result.columns["check_shape"]:
        result.problems["shape"] = f"the output has shape {trial.output.shape}, and reference() {trial.reference.shape}"
        result.witness = Witness(trial.arrays, trial.output, trial.reference)
        return result
    result.columns |= compare.errors(trial.output, trial.reference)
    result.columns["output_hash"] = hashlib.sha256(trial.output.tobytes()).hexdigest()[:16]
    more = [] if trial.promise.expensive else [checks.trace] if brief else checks.UNLESS_EXPENSIVE
    for check in checks.ALWAYS + more:
        stage(f"{trial.variant}: {check.__name__}")
        try:
            problem = check(trial)
        except UnsupportedError:
            continue
        if problem != checks.SKIP:
            result.columns[f"check_{check.__name__}"] = problem is None
            result.problems |= {check.__name__: problem} if problem else {}
    stage(f"{trial.variant}: the probe's own checks")
    for name, problem in trial.case.checks(trial):
        result.columns["check_probe"] = result.columns.get("check_probe", True) and problem is None
        result.problems |= {name: problem} if problem else {}
    result.columns |= trial.case.columns(trial)
    result.picture = trial.case.picture(trial)
    result.witness = trial.witness or (
        Witness(trial.arrays, trial.output, trial.reference) if result.problems else None
    )
    return result


def time_side_by_side(trials: Sequence[Trial], stage: Stage) -> dict[str, list[float]]:
    """Samples of the time of one call in a trace. The variants take turns, so that a slow spell falls on them all."""
    pace, traces, samples = PACES[trials[0].subject.context.backend], {}, {}
    for trial in trials:  # everything that lasts is allocated before the first capture, or a replay could overwrite it
        stage(f"{trial.variant}: warm-up")
        trial.output  # noqa: B018
    try:
        for trial in trials:
            stage(f"{trial.variant}: capture")
            traces[trial.variant] = trial.backend.trace(trial.run, calls=1, timed=True)
            samples[trial.variant] = [traces[trial.variant].time()]
            if samples[trial.variant][0] < pace.quick:
                traces.pop(trial.variant).release()
                traces[trial.variant] = trial.backend.trace(trial.run, calls=10, timed=True)
                samples[trial.variant] = [traces[trial.variant].time()]
        slow = max(first for (first,) in samples.values()) > pace.slow
        wanted, warm_up = (pace.few, 0) if slow else (pace.samples, pace.warm_up)
        for variant in _turns(list(traces), warm_up + wanted - 1):
            stage(f"{variant}: timing")
            samples[variant].append(traces[variant].time())
    finally:
        for recorded in traces.values():
            recorded.release()
    return {variant: values[warm_up:] for variant, values in samples.items()}


def _turns(variants: list[str], rounds: int) -> Iterator[str]:
    for number in range(rounds):
        yield from variants[:: -1 if number % 2 else 1]


def prove_healthy(backend: Backend) -> None:
    """A small product whose every step is exact, so that only a sick device can get it wrong."""
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 32, 32)).astype(np.float32)
    if not np.array_equal(backend.download(backend.linear(backend.upload(a), backend.upload(b))), a @ b):
        raise RuntimeError("the device got a 32 x 32 product wrong")
