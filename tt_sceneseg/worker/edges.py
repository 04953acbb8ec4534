"""The check `edges`: a variant must also be right on extreme inputs.

Each edge is held to two limits. The first is the variant's usual limit. That says little of an output that is far
smaller than usual, so the second shrinks or grows with the output's own size. Not every layer can meet the second, so a
variant fails it only where a yardstick, `stock` or float32 arithmetic, meets it and is clearly more exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.contract.edge_inputs import Edge
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.case_data import USUAL
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Blame
from tt_sceneseg.worker.trial import SKIP, Trial

MARGIN = 4  # an error this many times the yardstick's is more than bad luck at the limit
DRAWS = 8  # of the inputs' rounding errors; the worst counts
# How far an input of each type may be off. A float32 kernel rounds at each addition of a long sum, so it gets four
# last bits' worth.
ROUNDING = {"float32": 2.0**-21, "bfloat16": 2.0**-8, "bfloat8_b": 2.0**-7}
MATRIX_ROUNDING = 2.0**-10  # the matrix unit keeps 11 bits of an operand


class Yardstick(NamedTuple):
    """What can be had on an edge input."""

    name: str
    errors: np.ndarray  # the largest, of each output


def edges(trial: Trial) -> str | None:
    """Try each of the case's edge inputs, and say what is wrong with the first that fails."""
    if not trial.data.edges:
        return SKIP
    for name, edge in trial.data.edges.items():
        if problem := _problem_on(trial, name, edge):
            return f"on the {name} input, {problem}"
    return None


def _problem_on(trial: Trial, name: str, edge: Edge) -> str | None:
    """A lenient edge has only the second limit, and a baseline only the first."""
    if edge.lenient and (trial.is_baseline or not _has_an_answer(trial, name, edge)):
        return None
    reference = _reference_for(trial, name, edge)
    output = trial.output_for(edge.arrays)
    if problem := trial.shape_problem(output, reference, edge.arrays):
        return problem
    if not edge.lenient:
        usual_limits = trial.limits(reference, edge.gain)
        if problem := trial.error_problem(output, reference, edge.arrays, usual_limits):
            return problem
    if trial.is_baseline:
        return None
    return _problem_at_own_size(trial, name, edge, output, reference)


def _problem_at_own_size(trial: Trial, name: str, edge: Edge, output: Outputs, reference: Outputs) -> str | None:
    """Hold each output to a limit of its own size, where the yardstick shows that this is fair."""
    limits = np.array(trial.limits(reference, edge.gain, own_size=True))
    errors = _largest_errors(output, reference)
    if (errors <= limits).all():
        return None
    yardstick = _yardstick(trial, name, edge, reference)
    is_fair = (yardstick.errors <= limits) & (MARGIN * yardstick.errors < errors)  # for each output
    if not is_fair.any():
        return None
    fair_limits = list(np.where(is_fair, limits, np.inf))
    problem = trial.error_problem(output, reference, edge.arrays, fair_limits)
    return f"which {yardstick.name} copes with, {problem}" if problem else None


def _reference_for(trial: Trial, name: str, edge: Edge) -> Outputs:
    return trial.data.answer(f"edge {name}", edge.arrays)


def _has_an_answer(trial: Trial, name: str, edge: Edge) -> bool:
    """Whether the reference is finite on this edge. The probe never asked for it, so its layer may be undefined."""
    try:
        reference = _reference_for(trial, name, edge)
    except MemoryError:  # says nothing of the layer
        raise
    except Exception:
        trial.enter("edges")
        return False
    return all(np.isfinite(part).all() for part in parts(reference))


def _largest_errors(outputs: Outputs, references: Outputs) -> np.ndarray:
    """The largest error of each output. It is infinite for a wrong shape."""
    errors = []
    for output, reference in zip(parts(outputs), parts(references), strict=True):
        if output.shape == reference.shape:
            errors.append(deviation.distance(output, reference).max())
        else:
            errors.append(np.inf)
    return np.array(errors)


def _yardstick(trial: Trial, name: str, edge: Edge, reference: Outputs) -> Yardstick:
    """Stock, if on the usual input it is as exact as the variant promises. Otherwise float32 arithmetic."""
    if trial.can_run_stock:
        stock = Trial(trial.target, trial.backend, trial.data, "stock")
        is_as_exact = _meets_promise(trial, _largest_errors(stock.output, trial.reference))
        errors = _largest_errors(stock.output_for(edge.arrays), reference)
        trial.enter("edges")
        if is_as_exact:
            return Yardstick("stock", errors)

    # If operands of 11 bits are enough to keep the promise, the variant may be using the matrix unit, which keeps no
    # more. The yardstick then gets such operands too, or it would ask for more than the variant has promised.
    least_rounding = 0.0
    if trial.target.on_device:
        coarse_errors = _float32_errors(trial, USUAL, trial.arrays, MATRIX_ROUNDING, draws=1)
        if _meets_promise(trial, coarse_errors):
            least_rounding = MATRIX_ROUNDING
    return Yardstick("float32", _float32_errors(trial, f"edge {name}", edge.arrays, least_rounding, DRAWS))


def _meets_promise(trial: Trial, errors: np.ndarray) -> bool:
    """Whether these errors on the usual input are within the variant's limit."""
    return bool((errors <= trial.limits(trial.reference)).all())


def _float32_errors(
    trial: Trial, name: str, arrays: Sequence[np.ndarray], least_rounding: float, draws: int
) -> np.ndarray:
    """The largest error of each output in so many draws. It is computed once for all of the case's variants."""
    known = trial.data.float32_errors
    if (name, least_rounding) not in known:
        reference = trial.data.answer(name, arrays)
        answers = (_as_float32_gives(trial, arrays, least_rounding, draw) for draw in range(draws))
        known[name, least_rounding] = np.max([_largest_errors(answer, reference) for answer in answers], axis=0)
    return known[name, least_rounding]


def _as_float32_gives(trial: Trial, arrays: Sequence[np.ndarray], least_rounding: float, draw: int) -> list[np.ndarray]:
    """What a sound float32 algorithm may return: the rounded answer to inputs that are off in their last bit."""
    rng = np.random.default_rng(draw)
    nudged = []
    for array, spec in zip(arrays, trial.data.inputs, strict=True):
        last_bit = max(ROUNDING[spec.dtype], least_rounding) if spec.dtype in ROUNDING else 0
        up_or_down = rng.choice([-1, 1], array.shape)
        nudged.append((array * (1 + last_bit * up_or_down)).astype(array.dtype))
    with trial.blaming(Blame.PROBE, "reference()"), np.errstate(all="ignore"):
        answers = [part.astype(np.float32) for part in parts(trial.data.reference(nudged))]
    smallest_normal = np.finfo(np.float32).tiny  # a device flushes what is smaller to zero
    return [np.where(np.abs(answer) < smallest_normal, 0, answer) for answer in answers]
