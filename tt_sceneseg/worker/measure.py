"""What the worker does with a case: run the checks on a variant, or time the variants side by side."""

import hashlib
import json
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from tt_sceneseg.backends.base import Backend, Trace
from tt_sceneseg.program.program import Buffer, Program
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import checks, deviation
from tt_sceneseg.worker.messages import Blame, Finding, Measurement, Mismatch, plain_text
from tt_sceneseg.worker.races import races
from tt_sceneseg.worker.trial import Trial


def examine(trial: Trial, brief: bool = False) -> Iterator[Measurement]:
    """Run every check that applies. `brief` is for the watcher, whose work is done once each program has run."""
    failed = False
    for finding in _findings(trial, brief):
        yield Measurement((finding,), _plain(trial.columns))
        if finding.problem and not failed:
            failed = True
            yield from _evidence(trial)
    yield Measurement(columns=_plain(trial.columns))
    if not trial.problem(None, trial.output, trial.reference):
        trial.enter("columns()", Blame.PROBE)
        yield Measurement(own_columns=_plain(trial.case.columns(trial)), output=_flat(trial.output))
        trial.enter("picture()", Blame.PROBE)
        if (picture := trial.case.picture(trial)) is not None:
            yield Measurement(picture=_encoded(".jpg", picture))


def _findings(trial: Trial, brief: bool) -> Iterator[Finding]:
    trial.enter("first call")
    shape = trial.problem(None, trial.output, trial.reference)
    yield Finding("shape", shape)
    if shape:
        return
    trial.columns |= deviation.errors(trial.output, trial.reference)
    trial.columns["output_hash"] = hashlib.sha256(_flat(trial.output).tobytes()).hexdigest()[:16]
    more = [] if trial.promise.expensive else [checks.trace] if brief else checks.UNLESS_EXPENSIVE
    for check in checks.ALWAYS + ([] if brief else [races, checks.work]) + more:
        trial.enter(check.__name__)
        if (problem := check(trial)) != checks.SKIP:
            yield Finding(check.__name__, problem and plain_text(problem))
    trial.enter("checks()", Blame.PROBE)
    yield from trial.own_findings()


def _flat(outputs: Any) -> np.ndarray:
    return np.concatenate([each.ravel() for each in deviation.parts(outputs)])


def _evidence(trial: Trial) -> Iterator[Measurement]:
    mismatch = trial.mismatch or Mismatch(
        trial.arrays, deviation.parts(trial.output)[0], deviation.parts(trial.reference)[0]
    )
    yield Measurement(mismatch=mismatch)
    if mismatch.output.shape == mismatch.expected.shape:
        hw = None if isinstance(trial.output, tuple) else trial.case.output_hw
        with trial.data.progress.blaming(Blame.PROBE, "output_hw"):
            picture = deviation.error_picture(mismatch.output, mismatch.expected, hw)
        yield Measurement(picture=_encoded(".png", picture))


def _encoded(suffix: str, picture: np.ndarray) -> tuple[str, bytes]:
    return suffix, cv2.imencode(suffix, picture)[1].tobytes()


def _plain(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Python's own types in place of numpy's, torch's or a probe's."""

    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise ProbeError(f"a column cannot hold a {type(value).__name__}")
        return value.tolist()

    text = json.dumps(dict(columns.items()), default=listed, ensure_ascii=False)
    return json.loads(text.encode(errors="replace"))


def time_side_by_side(trials: Sequence[Trial], seconds: float = 0) -> Measurement:
    """Samples of the time of one call in a trace. The variants take turns, so that a slow spell falls on them all."""
    target, traces, samples = trials[0].target, dict[Trial, Trace](), {}
    for trial in trials:  # everything that lasts is allocated before the first capture, or a replay could overwrite it
        trial.enter("warm-up")
        trial.output  # noqa: B018

    def sample(trial: Trial) -> tuple[float, float]:
        ticks, host_ns = traces[trial].time()
        return ticks / target.ticks_per_unit(), host_ns

    try:
        for trial in trials:
            trial.enter("capture")
            traces[trial] = trial.backend.trace(trial.rerun, calls=1, clocked=True)
            samples[trial] = [sample(trial)]
            if samples[trial][0][0] < target.pace.quick:
                traces.pop(trial).release()
                traces[trial] = trial.backend.trace(trial.rerun, calls=10, clocked=True)
                samples[trial] = [sample(trial)]
        slow = max(first for ((first, _),) in samples.values()) > target.pace.slow
        wanted, warm_up = (target.pace.few, 0) if slow else (target.pace.samples, target.pace.warm_up)
        turn, end = 0, time.monotonic() + seconds
        while turn < warm_up + wanted - 1 or time.monotonic() < end:
            for trial in trials[:: -1 if turn % 2 else 1]:
                trial.enter("timing")
                samples[trial].append(sample(trial))
            turn += 1
    finally:
        for recorded in traces.values():
            recorded.release()
    kept = {trial.variant: values[warm_up:] for trial, values in samples.items()}
    on_host = {variant: statistics.median(host for _, host in values) for variant, values in kept.items()}
    return Measurement(
        times={variant: [each for each, _ in values] for variant, values in kept.items()},
        host_times=on_host if target.time_source == "device" else {},
    )


def launch_time(backend: Backend) -> float:
    """The simulated clocks of a program whose three kernels do nothing."""
    nothing, tensor = "void kernel_main() {}", backend.upload(np.zeros((32, 32), np.float32))
    call = partial(Program(nothing, nothing, nothing, {"unused": Buffer("float32")}).launch, x=tensor)
    call()
    trace = backend.trace(call, calls=10, clocked=True)
    try:
        return trace.time().ticks
    finally:
        trace.release()


def prove_healthy(backend: Backend) -> None:
    """A small product whose every step is exact, so that only a sick device can get it wrong."""
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 32, 32)).astype(np.float32)
    if not np.array_equal(backend.download(backend.linear(backend.upload(a), backend.upload(b))), a @ b):
        raise RuntimeError("the device got a 32 x 32 product wrong")
