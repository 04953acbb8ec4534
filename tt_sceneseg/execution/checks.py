"""The checks on one variant. Each returns what is wrong, None for a pass, or SKIP where it does not apply."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from tt_sceneseg.backends.base import TILE, Tensor
from tt_sceneseg.errors import ProbeError
from tt_sceneseg.execution import compare
from tt_sceneseg.execution.messages import Blame
from tt_sceneseg.execution.trial import Trial

SKIP = "does not apply"
PREDICTION_LIMIT = 2e-6  # of the output range
FUSED_OP = "GenericOp"


def finite(t: Trial) -> str | None:
    bad = ~np.isfinite(t.output) & np.isfinite(t.reference)
    return t.problem("the output has NaN or infinity", bad, t.output, t.reference)


def accuracy(t: Trial) -> str | None:
    return t.error_problem(t.output, t.reference)


def inputs_unchanged(t: Trial) -> str | None:
    for index, (tensor, array) in enumerate(zip(t.tensors, t.arrays, strict=True)):
        now = t.backend.download(tensor)
        if (changed := compare.differing(now, array)).any():
            return f"the call wrote to input {index}: {compare.locate(now, array, changed, None)}"
    return None


def repeat(t: Trial) -> str | None:
    for _ in range(1 if t.promise.expensive else t.target.repeats):
        if problem := t.bits_problem(t.run()):
            return problem
    return None


def prediction(t: Trial) -> str | None:
    if not t.promise.predicted:
        return SKIP
    with t.data.progress.blaming(Blame.PROBE, "predict()"):
        answer = t.case.predict(*(array.copy() for array in t.arrays))
        predicted, slack = answer if isinstance(answer, tuple) else (answer, 0)
        if predicted.shape != t.reference.shape:
            raise ProbeError(f"predict() returned shape {predicted.shape}, and reference() {t.reference.shape}")
        slack = np.reshape(slack, predicted.shape) if np.ndim(slack) else np.full(predicted.shape, slack)
        if not np.isfinite(slack).all():
            raise ProbeError("predict() returned a bound that is not finite, so it would prove nothing")
    expected, scale = compare.errors(predicted, t.reference), compare.magnitude(predicted) or 1
    t.columns |= {"expected_abs_err": expected["max_abs_err"], "expected_rel_err": expected["max_rel_err"]}
    if not t.backend.on_device:
        return SKIP
    gaps = compare.distance(t.output, predicted)
    t.columns |= {"prediction_rel_err": gaps.max() / scale, "prediction_rel_slack": slack.max() / scale}
    if not t.target.gates_prediction:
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
        return f"it declares {t.promise.programs:g} programs and launched {launched.total()}: {dict(launched)}"
    return None


def trace(t: Trial) -> str | None:
    return t.trace_problem() if t.target.has_traces else SKIP


def new_address(t: Trial) -> str | None:
    """The usual inputs and an earlier output stay allocated, so that nothing can land where it did before."""
    arrays, _earlier = t.data.new_arrays, t.run()
    t.backend.soil(t.output.nbytes)
    output = t.backend.download(t.call(*t.upload(arrays)))
    return t.error_problem(output, t.data.answer("new inputs", arrays), arrays)


def trace_new_data(t: Trial) -> str | None:
    if not t.target.has_traces:
        return SKIP
    arrays = t.data.new_arrays
    return t.trace_problem(arrays=arrays, expected=t.backend.download(t.call(*t.upload(arrays))))


def padding(t: Trial) -> str | None:
    padded = any(each.layout == "tile" and any(n % TILE for n in each.array.shape[-2:]) for each in t.data.inputs)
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
    with t.data.progress.blaming(Blame.PROBE, "edges()"):
        given = t.case.edges([array.copy() for array in t.arrays])
        found = {name: (t.data.stored(edge.arrays), edge.gain) for name, edge in given.items()}
        if not all(math.isfinite(gain) for _, gain in found.values()):
            raise ProbeError("edges() returned a gain that is not finite, so it would prove nothing")
    for name, (arrays, gain) in found.items():
        output = t.backend.download(t.call(*t.upload(arrays)))
        if problem := t.error_problem(output, t.data.answer(f"edge {name}", arrays), arrays, gain):
            return f"on the {name} input, {problem}"
    return None if found else SKIP


Check = Callable[[Trial], str | None]
ALWAYS: list[Check] = [finite, accuracy, inputs_unchanged, repeat, prediction, programs]
UNLESS_EXPENSIVE: list[Check] = [trace, new_address, trace_new_data, padding, freed_memory, neighbours, memory, edges]
