"""The checks on one variant. Each returns what is wrong, None for a pass, or SKIP where it does not apply."""

import os
from collections import Counter
from collections.abc import Callable

import numpy as np

from tt_sceneseg.backends.base import TILE, Tensor
from tt_sceneseg.harness import compare
from tt_sceneseg.harness.trial import Trial

SKIP = "does not apply"
PREDICTION_LIMIT = 2e-6  # of the output range
PREDICTION_GATE = "TT_SCENESEG_GATE_PREDICTION"
REPEATS = {"card": 20, "cpu": 20, "sim": 4}
FUSED_OP = "GenericOp"


def finite(t: Trial) -> str | None:
    return t.problem("the output has NaN or infinity", ~np.isfinite(t.output), t.output, t.reference)


def accuracy(t: Trial) -> str | None:
    return t.error_problem(t.output, t.reference)


def inputs_unchanged(t: Trial) -> str | None:
    for index, (tensor, array) in enumerate(zip(t.tensors, t.arrays, strict=True)):
        now = t.backend.download(tensor)
        if (changed := compare.differing(now, array)).any():
            return f"the call wrote to input {index}: {compare.locate(now, array, changed, None)}"
    return None


def repeat(t: Trial) -> str | None:
    for _ in range(1 if t.promise.expensive else REPEATS[t.subject.context.backend]):
        if problem := t.bits_problem(t.run()):
            return problem
    return None


def prediction(t: Trial) -> str | None:
    if not t.promise.predicted:
        return SKIP
    answer = t.case.predict(*t.arrays)
    predicted, slack = answer if isinstance(answer, tuple) else (answer, np.zeros_like(answer))
    if predicted.shape != t.reference.shape:
        return f"predict() returned shape {predicted.shape}, and reference() {t.reference.shape}"
    expected, scale = compare.errors(predicted, t.reference), np.abs(predicted).max() or 1
    t.columns |= {"expected_abs_err": expected["max_abs_err"], "expected_rel_err": expected["max_rel_err"]}
    if not t.backend.on_device:
        return SKIP
    gaps = compare.distance(t.output, predicted)
    t.columns |= {"prediction_rel_err": gaps.max() / scale, "prediction_rel_slack": slack.max() / scale}
    if t.subject.context.backend == "card" and os.environ.get(PREDICTION_GATE) != "1":
        return SKIP
    bad = gaps > PREDICTION_LIMIT * scale + slack.reshape(gaps.shape)
    return t.problem(
        f"the output is {gaps.max() / scale:.3g} of its range from the prediction", bad, t.output, predicted
    )


def programs(t: Trial) -> str | None:
    if t.capture is None:
        return SKIP
    launched = Counter(launch.name for call in t.capture.calls for launch in call.launches)
    t.columns |= {"programs": launched.total(), "peak_l1_bytes": t.capture.peak_l1_bytes}
    if t.variant in ("stock", "plain") and not t.promise.has_kernels and any(FUSED_OP in op for op in launched):
        return f"{t.variant} launched a custom program, so it is no baseline: {dict(launched)}"
    if t.promise.programs not in (None, launched.total()):
        return f"it declares {t.promise.programs} programs and launched {launched.total()}: {dict(launched)}"
    return None


def trace(t: Trial, calls: int = 2) -> str | None:
    """Two calls in one trace, into poisoned outputs, on the usual data."""
    return _replayed(t, t.arrays, t.output, calls)


def new_address(t: Trial) -> str | None:
    """The usual inputs and an earlier output stay allocated, so that nothing can land where it did before."""
    arrays, _earlier = t.subject.new_arrays, t.run()
    t.backend.soil(t.output.nbytes)
    output = t.backend.download(t.call(*t.upload(arrays)))
    return t.error_problem(output, t.subject.answer("new inputs", arrays), arrays)


def trace_new_data(t: Trial) -> str | None:
    arrays = t.subject.new_arrays
    expected = t.backend.download(t.call(*t.upload(arrays)))
    return _replayed(t, arrays, expected)


def _replayed(t: Trial, arrays: list[np.ndarray], expected: np.ndarray, calls: int = 2) -> str | None:
    recorded = t.backend.trace(t.run, calls)
    try:
        for output in recorded.outputs:
            t.backend.overwrite(output, np.full(expected.shape, np.nan, np.float32))
        for tensor, array in zip(t.tensors, arrays, strict=True):
            t.backend.overwrite(tensor, array)
        recorded.replay()
        return next(filter(None, (t.bits_problem(output, expected, arrays) for output in recorded.outputs)), None)
    finally:
        recorded.release()
        for tensor, array in zip(t.tensors, t.arrays, strict=True):
            t.backend.overwrite(tensor, array)


def padding(t: Trial) -> str | None:
    padded = any(each.layout == "tile" and any(n % TILE for n in each.array.shape[-2:]) for each in t.subject.inputs)
    if not (t.backend.on_device and padded):
        return SKIP
    return next(filter(None, (t.bits_problem(t.call(*t.upload(t.arrays, junk))) for junk in (np.nan, -3e30))), None)


def freed_memory(t: Trial) -> str | None:
    t.backend.soil(t.output.nbytes)
    return t.bits_problem(t.run())


def neighbours(t: Trial) -> str | None:
    """Fence the inputs and the output with known buffers. The second output takes the place that the first left."""
    if not t.backend.on_device:
        return SKIP
    pattern = np.arange(16 * 1024, dtype=np.float32).reshape(16, 1024)
    fences: list[Tensor] = []

    def fence() -> None:
        fences.extend(t.backend.upload(pattern, layout="row_major") for _ in range(4))

    fence()
    tensors = t.upload(t.arrays)
    fence()
    first = t.call(*tensors)
    fence()
    del first
    t.call(*tensors)
    changed = sum(int((t.backend.download(each) != pattern).sum()) for each in fences)
    return f"the call changed {changed} values in buffers that are not its own" if changed else None


def memory(t: Trial) -> str | None:
    before = t.backend.memory_in_use()
    for _ in range(2):
        t.run()
    grown = t.backend.memory_in_use() - before
    return f"memory in use grew by {grown} bytes in two calls" if grown > 0 else None


def edges(t: Trial) -> str | None:
    found = t.case.edges(t.arrays)
    for name, edge in found.items():
        arrays = t.subject.stored(edge.arrays)
        output = t.backend.download(t.call(*t.upload(arrays)))
        if problem := t.error_problem(output, t.subject.answer(f"edge {name}", arrays), arrays, edge.gain):
            return f"on the {name} input, {problem}"
    return None if found else SKIP


Check = Callable[[Trial], str | None]
ALWAYS: list[Check] = [finite, accuracy, inputs_unchanged, repeat, prediction, programs]
UNLESS_EXPENSIVE: list[Check] = [trace, new_address, trace_new_data, padding, freed_memory, neighbours, memory, edges]
