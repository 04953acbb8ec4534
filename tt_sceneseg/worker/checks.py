"""The checks on one variant. Each returns what is wrong, None for a pass, or SKIP where it does not apply.

A check has its function's name. docs/checks.md says what each is for.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from tt_sceneseg.backends.base import FUSED_OP
from tt_sceneseg.contract.case import Input
from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import deviation, number_types
from tt_sceneseg.worker.case_data import NEW
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.earlier_program import earlier_program
from tt_sceneseg.worker.edges import edges
from tt_sceneseg.worker.messages import Blame
from tt_sceneseg.worker.trial import NEVER_WRITTEN, SKIP, BadValues, Trial

PREDICTION_LIMIT = 2e-6  # of the output range
JUNK = (np.nan, -3e30)  # for the inputs' tile padding
FENCE = np.arange(16 * 1024, dtype=np.float32).reshape(16, 1024)
FENCES_A_SIDE = 4


def finite(trial: Trial) -> str | None:
    """The output has no NaN or infinity where the reference has none."""

    def not_finite(_index: int, output: np.ndarray, reference: np.ndarray) -> BadValues:
        expected = number_types.overflowing_as(output, reference)
        return BadValues("the output has NaN or infinity", ~np.isfinite(output) & np.isfinite(expected))

    return trial.problem(not_finite, trial.output, trial.reference)


def accuracy(trial: Trial) -> str | None:
    """The error against float64 is within the variant's promise."""
    return trial.error_problem(trial.output, trial.reference)


def cause_of(check: "Check", problem: str, trial: Trial) -> str | None:
    """If wrong values were never written, say that in place of what they happened to be. It may take more calls."""
    if check not in (finite, accuracy) or NEVER_WRITTEN in problem or trial.case.takes_hours:
        return None
    return trial.unwritten_problem()


def inputs_unchanged(trial: Trial) -> str | None:
    """The call wrote to no input, except one that is declared `in_place`.

    Such an input must then hold an output, or nothing would check it. A baseline may leave it alone.
    """
    for index, (tensor, spec) in enumerate(zip(trial.tensors, trial.data.inputs, strict=True)):
        now = trial.backend.download(tensor)
        changed = deviation.differing(now, spec.array)
        if not spec.in_place:
            if changed.any():
                return f"the call wrote to input {index}: {deviation.locate(now, spec.array, changed, None)}"
            continue
        if trial.is_baseline and not changed.any():
            continue
        if not _holds_an_output(trial, now):
            return f"input {index} is updated in place, and after the call holds none of the outputs"
    return None


def _holds_an_output(trial: Trial, array: np.ndarray) -> bool:
    candidates = [output for output in parts(trial.output) if output.size == array.size]
    return any(not deviation.differing(array.ravel(), output.ravel()).any() for output in candidates)


def repeat(trial: Trial) -> str | None:
    """More calls give the bits of the first."""
    calls = 1 if trial.promise.expensive else trial.target.repeats
    for _ in range(calls):
        if problem := trial.bits_problem(trial.run()):
            return problem
    return None


def prediction(trial: Trial) -> str | None:
    """The output is what the case predicts from the matrix unit's arithmetic.

    Where that is no check, the error to expect and the distance from the prediction are still recorded.
    """
    if not trial.promise.predicted:
        return SKIP
    predicted, slack = _predicted(trial)
    expected = deviation.errors(predicted, trial.reference)
    trial.columns["expected_abs_err"] = expected["max_abs_err"]
    trial.columns["expected_rel_err"] = expected["max_rel_err"]
    if not trial.backend.on_device:
        return SKIP

    scale = deviation.magnitude(predicted) or 1
    gaps = deviation.distance(trial.output, predicted)
    trial.columns["prediction_rel_err"] = gaps.max() / scale
    trial.columns["prediction_rel_slack"] = slack.max() / scale
    if not trial.target.gates_prediction:
        return SKIP

    too_far = gaps > PREDICTION_LIMIT * scale + slack.reshape(gaps.shape)
    bad = BadValues(f"the output is {gaps.max() / scale:.3g} of its range from the prediction", too_far)
    return trial.problem(lambda *_: bad, trial.output, predicted)


def _predicted(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """The case's prediction, and for each element how far the output may be from it."""
    if isinstance(trial.reference, tuple):
        raise ProbeError("a prediction is for a variant with one output")
    with trial.blaming(Blame.PROBE, "predict()"):
        answer = trial.case.predict(*(array.copy() for array in trial.arrays))
        predicted, slack = answer if isinstance(answer, tuple) else (answer, np.zeros_like(answer))
        if predicted.shape != trial.reference.shape:
            raise ProbeError(f"predict() returned shape {predicted.shape}, and reference() {trial.reference.shape}")
        slack = slack.reshape(predicted.shape)
        if not np.isfinite(slack).all():
            raise ProbeError("predict() returned a bound that is not finite, so it would prove nothing")
    return predicted, slack


def programs(trial: Trial) -> str | None:
    """A call launches as many programs as were promised, and a baseline launches only ttnn's own."""
    if trial.capture is None:
        return SKIP
    launched = Counter(launch.name for launch in trial.capture.launches)
    trial.columns["programs"] = launched.total()
    trial.columns["peak_l1_bytes"] = trial.capture.peak_l1_bytes
    has_custom = any(FUSED_OP in name for name in launched)
    if has_custom and trial.is_baseline and not trial.promise.has_kernels:
        return f"{trial.variant} launched a custom program, so it is no baseline: {dict(launched)}"
    if trial.promise.programs not in (None, launched.total()):
        return f"it promises programs={trial.promise.programs:g} and launched {launched.total()}: {dict(launched)}"
    return None


def work(trial: Trial) -> str | None:
    """Record the counted work, if `races` has counted every custom program. This is no check."""
    if trial.capture is None:
        return SKIP
    custom = sum(launch.work is None for launch in trial.capture.launches)
    if len(trial.counted) == custom:
        trial.columns |= timing.columns(trial.capture.work(trial.counted), trial.backend.cores)
    return SKIP


def trace(trial: Trial) -> str | None:
    """Calls that are replayed from a trace give the bits of a plain call."""
    return trial.trace_problem() if trial.target.has_traces else SKIP


def new_address(trial: Trial) -> str | None:
    """New data in new buffers gives the right result."""
    arrays = trial.data.new_arrays
    # The usual inputs and this output stay allocated, so that nothing can land where it did before.
    _earlier_output = trial.run()
    with trial.on_soiled_memory():
        output = trial.output_for(arrays)
    return trial.error_problem(output, trial.data.answer(NEW, arrays), arrays)


def trace_new_data(trial: Trial) -> str | None:
    """A replay follows new data that is written into its inputs."""
    if not trial.target.has_traces:
        return SKIP
    arrays = trial.data.new_arrays
    return trial.trace_problem(arrays=arrays, expected=trial.output_for(arrays))


def padding(trial: Trial) -> str | None:
    """What lies in the inputs' tile padding does not reach the result."""
    if not (trial.backend.on_device and any(map(_is_padded, trial.data.inputs))):
        return SKIP
    for junk in JUNK:
        if problem := trial.bits_problem(trial.call(*trial.upload(trial.arrays, junk))):
            return problem
    return None


def _is_padded(spec: Input) -> bool:
    """Whether it has padding that can be given junk. That of bfloat8_b cannot: see `Trial.upload`."""
    return spec.layout == "tile" and spec.dtype != "bfloat8_b" and any(size % TILE for size in spec.array.shape[-2:])


def freed_memory(trial: Trial) -> str | None:
    """What lies in free memory does not reach the result."""
    with trial.on_soiled_memory():
        result = trial.run()
    return trial.bits_problem(result)


def neighbours(trial: Trial) -> str | None:
    """The call writes to no buffer around its inputs and its output."""
    if not trial.backend.on_device:
        return SKIP
    fences: list[Tensor] = []

    def put_fence() -> None:
        fences.extend(trial.backend.upload(FENCE, layout="row_major") for _ in range(FENCES_A_SIDE))

    put_fence()
    tensors = trial.upload(trial.arrays)
    put_fence()
    first_output = trial.call(*tensors)
    put_fence()
    del first_output  # the next output takes its place, which now has a fence on both sides
    trial.call(*tensors)
    changed = sum(int((trial.backend.download(fence) != FENCE).sum()) for fence in fences)
    return f"the call changed {changed} values in buffers that are not its own" if changed else None


def memory(trial: Trial) -> str | None:
    """The memory in use does not grow from call to call."""
    before = trial.backend.memory_in_use()
    trial.run()
    trial.run()
    grown = trial.backend.memory_in_use() - before
    return f"memory in use grew by {grown} bytes in two calls" if grown > 0 else None


Check = Callable[[Trial], str | None]
IN_ONE_CALL: list[Check] = [finite, accuracy, inputs_unchanged]
# These depend on the size, and need few calls and no other build.
AT_A_DRAWN_SIZE: list[Check] = [finite, accuracy, inputs_unchanged, programs, padding, neighbours]
# `earlier_program` comes before any call that meets what the kernel itself has left, which could stop a simulator.
ALWAYS: list[Check] = [finite, accuracy, inputs_unchanged, earlier_program, repeat, prediction, programs]
UNLESS_EXPENSIVE: list[Check] = [trace, new_address, trace_new_data, padding, freed_memory, neighbours, memory, edges]
