"""The check `edges`: a variant must also be right on extreme inputs.

Each edge is held to two limits. The first is the variant's usual limit. That says little of an output that is far
smaller than usual, so the second shrinks or grows with the output's own size. Not every layer can meet the second, so a
variant fails it only where a yardstick, `stock` or float32 arithmetic, meets it and is clearly more exact.

After the edges, `ranges` takes the inputs through every magnitude of their types.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.contract.edge_inputs import USUAL_NAMES, Edge
from tt_sceneseg.worker import deviation, number_types, ranges
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.trial import SKIP, BadValues, Trial
from tt_sceneseg.worker.yardsticks import Yardstick, errors_of

MARGIN = 4  # an error this many times the yardstick's is more than bad luck at the limit


class Answered(NamedTuple):
    """An edge on which the layer is defined."""

    name: str  # as in `the black input`
    edge: Edge
    reference: Outputs


def edges(trial: Trial) -> str | None:
    """Try each of the case's edge inputs and then each band of magnitudes, and say what is wrong with the first."""
    yardstick = Yardstick(trial)
    verdict: str | None = SKIP
    for answered in _edges_for(trial):
        trial.enter(f"edges, on {answered.name}")
        if problem := _problem_on(trial, yardstick, answered):
            return f"on {answered.name}, {problem}"
        verdict = None
    if trial.is_baseline:
        return verdict
    return ranges.problem_in_any_band(trial, yardstick) or verdict


def _edges_for(trial: Trial) -> Iterator[Answered]:
    """The edges that apply to this variant. A baseline gets no lenient one."""
    data = trial.data
    for short_name, edge in data.edges.items():
        name = f"the {short_name} input"
        if edge.lenient and trial.is_baseline:
            continue
        if not (edge.lenient or short_name in USUAL_NAMES):  # the probe asked for it, so it must have an answer
            yield Answered(name, edge, data.answer(name, edge.arrays))
        elif (reference := _answer_if_defined(trial, name, edge)) is not None:
            yield Answered(name, edge, reference)
    if trial.promise.non_finite:
        for name, edge in data.non_finite_edges.items():
            yield Answered(name, edge, data.answer(name, edge.arrays))


def _answer_if_defined(trial: Trial, name: str, edge: Edge) -> Outputs | None:
    """The reference on an edge that the probe never asked for, or None if that edge is to be passed over."""
    for array, usual in zip(edge.arrays, trial.arrays, strict=True):
        has_overflowed = np.isfinite(usual).all() and not np.isfinite(array).all()
        if has_overflowed or (np.isnan(array).any() and not np.isnan(usual).any()):
            return None
    reference = trial.data.answer_if_defined(name, edge.arrays)
    if reference is None or (edge.lenient and not all(np.isfinite(part).all() for part in parts(reference))):
        return None
    return reference


def _problem_on(trial: Trial, yardstick: Yardstick, answered: Answered) -> str | None:
    """A lenient edge has only the second limit, and a baseline only the first."""
    name, edge, reference = answered
    output = trial.output_for(edge.arrays)
    if problem := trial.shape_problem(output, reference, edge.arrays):
        return problem
    usual_limits = []
    own_limits = []
    plain_errors = []
    for index, (part, expected) in enumerate(zip(parts(output), parts(reference), strict=True)):
        size = number_types.range_within(expected, part.dtype)
        usual_limits.append(np.inf if edge.lenient else trial.limit(index, part.dtype, expected, edge.gain))
        own_limits.append(np.inf if trial.is_baseline else trial.limit_at(index, part.dtype, size, edge.gain))
        plain_errors.append(deviation.distance(part, expected).max(initial=0))
    if np.isfinite(plain_errors).all() and (plain_errors <= np.minimum(usual_limits, own_limits)).all():
        return None  # the usual way out, which is quick on a large output

    pairs = enumerate(zip(parts(output), parts(reference), strict=True))
    errors = [errors_of(trial, index, *pair) for index, pair in pairs]

    def problem_over(limits: Sequence[float]) -> str | None:
        def too_far(index: int, _part: np.ndarray, _expected: np.ndarray) -> BadValues:
            what = f"error {errors[index].max():.3g} is over the limit of {limits[index]:.3g}"
            return BadValues(what, errors[index] > limits[index])

        return trial.problem(too_far, output, reference, edge.arrays)

    if problem := problem_over(usual_limits):
        return problem
    largest = np.array([part.max(initial=0) for part in errors])
    if (largest <= own_limits).all() or not all(np.isfinite(array).all() for array in edge.arrays):
        return None
    yardsticks_errors = yardstick.largest_errors(name, edge.arrays)
    is_fair = (yardsticks_errors <= own_limits) & (MARGIN * yardsticks_errors < largest)  # for each output
    problem = problem_over(list(np.where(is_fair, own_limits, np.inf)))
    return f"which {yardstick.name} copes with, {problem}" if problem else None
