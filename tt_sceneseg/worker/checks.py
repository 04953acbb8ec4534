"""The checks on one variant. Each returns what is wrong, None for a pass, or SKIP where it does not apply."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from tt_sceneseg.backends.base import FUSED_OP
from tt_sceneseg.contract.promise import BASELINES, method_of
from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.edges import edges
from tt_sceneseg.worker.messages import Blame
from tt_sceneseg.worker.trial import SKIP, Trial

PREDICTION_LIMIT = 2e-6  # of the output range


def finite(t: Trial) -> str | None:
    what = "the output has NaN or infinity"
    return t.problem(lambda _, ours, theirs: (what, ~np.isfinite(ours) & np.isfinite(theirs)), t.output, t.reference)


def accuracy(t: Trial) -> str | None:
    return t.error_problem(t.output, t.reference)


def inputs_unchanged(t: Trial) -> str | None:
    """One that is updated in place must hold an output, or nothing would check it. A baseline may leave it alone."""
    for index, (tensor, spec) in enumerate(zip(t.tensors, t.data.inputs, strict=True)):
        now = t.backend.download(tensor)
        changed = deviation.differing(now, spec.array)
        if changed.any() and not spec.in_place:
            return f"the call wrote to input {index}: {deviation.locate(now, spec.array, changed, None)}"
        if spec.in_place and (changed.any() or t.variant not in BASELINES):
            alike = (each for each in parts(t.output) if each.size == now.size)
            if all(deviation.differing(now.ravel(), each.ravel()).any() for each in alike):
                return f"input {index} is updated in place, and after the call holds none of the outputs"
    return None


def repeat(t: Trial) -> str | None:
    for _ in range(1 if t.promise.expensive else t.target.repeats):
        if problem := t.bits_problem(t.run()):
            return problem
    return None


def prediction(t: Trial) -> str | None:
    if not t.promise.predicted:
        return SKIP
    if isinstance(t.reference, tuple):
        raise ProbeError("a prediction is for a variant with one output")
    with t.data.progress.blaming(Blame.PROBE, "predict()"):
        answer = t.case.predict(*(array.copy() for array in t.arrays))
        predicted, slack = answer if isinstance(answer, tuple) else (answer, np.zeros_like(answer))
        if predicted.shape != t.reference.shape:
            raise ProbeError(f"predict() returned shape {predicted.shape}, and reference() {t.reference.shape}")
        if not np.isfinite(slack := slack.reshape(predicted.shape)).all():
            raise ProbeError("predict() returned a bound that is not finite, so it would prove nothing")
    expected, scale = deviation.errors(predicted, t.reference), deviation.magnitude(predicted) or 1
    t.columns |= {"expected_abs_err": expected["max_abs_err"], "expected_rel_err": expected["max_rel_err"]}
    if not t.backend.on_device:
        return SKIP
    gaps = deviation.distance(t.output, predicted)
    t.columns |= {"prediction_rel_err": gaps.max() / scale, "prediction_rel_slack": slack.max() / scale}
    if not t.target.gates_prediction:
        return SKIP
    bad = gaps > PREDICTION_LIMIT * scale + slack.reshape(gaps.shape)
    what = f"the output is {gaps.max() / scale:.3g} of its range from the prediction"
    return t.problem(lambda *_: (what, bad), t.output, predicted)


def programs(t: Trial) -> str | None:
    if t.capture is None:
        return SKIP
    launched = Counter(launch.name for launch in t.capture.launches)
    t.columns |= {"programs": launched.total(), "peak_l1_bytes": t.capture.peak_l1_bytes}
    if method_of(t.variant) in BASELINES and not t.promise.has_kernels and any(FUSED_OP in op for op in launched):
        return f"{t.variant} launched a custom program, so it is no baseline: {dict(launched)}"
    if t.promise.programs not in (None, launched.total()):
        return f"it declares {t.promise.programs:g} programs and launched {launched.total()}: {dict(launched)}"
    return None


def work(t: Trial) -> str | None:
    """No check: it only fills columns."""
    if t.capture and len(t.counted) == sum(launch.work is None for launch in t.capture.launches):
        t.columns |= timing.columns(t.capture.work(t.counted), t.backend.cores)
    return SKIP


def trace(t: Trial) -> str | None:
    return t.trace_problem() if t.target.has_traces else SKIP


def new_address(t: Trial) -> str | None:
    """The usual inputs and an earlier output stay allocated, so that nothing can land where it did before."""
    arrays, _earlier = t.data.new_arrays, t.run()
    t.soil()
    output = t.download(t.call(*t.upload(arrays)))
    return t.error_problem(output, t.data.answer("new inputs", arrays), arrays)


def trace_new_data(t: Trial) -> str | None:
    if not t.target.has_traces:
        return SKIP
    arrays = t.data.new_arrays
    return t.trace_problem(arrays=arrays, expected=t.download(t.call(*t.upload(arrays))))


def padding(t: Trial) -> str | None:
    padded = any(each.layout == "tile" and any(n % TILE for n in each.array.shape[-2:]) for each in t.data.inputs)
    if not (t.backend.on_device and padded):
        return SKIP
    return next(filter(None, (t.bits_problem(t.call(*t.upload(t.arrays, junk))) for junk in (np.nan, -3e30))), None)


def freed_memory(t: Trial) -> str | None:
    t.soil()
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


Check = Callable[[Trial], str | None]
ALWAYS: list[Check] = [finite, accuracy, inputs_unchanged, repeat, prediction, programs]
UNLESS_EXPENSIVE: list[Check] = [trace, new_address, trace_new_data, padding, freed_memory, neighbours, memory, edges]
