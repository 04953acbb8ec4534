"""The check `edges`: extreme inputs, held to the usual limit, and to the output's own size where that is fair."""

import math
from collections.abc import Sequence

import numpy as np

from tt_sceneseg.contract.case import Edge, Outputs
from tt_sceneseg.contract.promise import BASELINES, method_of
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import Blame
from tt_sceneseg.worker.trial import SKIP, Trial

MARGIN = 4  # an error this many times the yardstick's is more than bad luck at the limit
DRAWS = 8  # of the rounding errors; the worst counts
# A float32 kernel rounds at each step of a long sum, so it gets four last bits' worth.
ROUNDING = {"float32": 2.0**-21, "bfloat16": 2.0**-8, "bfloat8_b": 2.0**-7}
MATRIX_ROUNDING = 2.0**-10


def edges(t: Trial) -> str | None:
    with t.data.progress.blaming(Blame.PROBE, "edges()"):
        given = t.case.edges([array.copy() for array in t.arrays])
        found = {name: edge._replace(arrays=t.data.stored(edge.arrays)) for name, edge in given.items()}
        if not all(math.isfinite(edge.gain) for edge in found.values()):
            raise ProbeError("edges() returned a gain that is not finite, so it would prove nothing")
    for name, edge in found.items():
        if problem := _problem(t, name, edge):
            return f"on the {name} input, {problem}"
    return None if found else SKIP


def _problem(t: Trial, name: str, edge: Edge) -> str | None:
    is_baseline = method_of(t.variant) in BASELINES
    if edge.lenient and (is_baseline or not _is_defined(t, name, edge)):
        return None
    reference, output = t.data.answer(f"edge {name}", edge.arrays), t.download(t.call(*t.upload(edge.arrays)))
    usual = None if edge.lenient else t.error_problem(output, reference, edge.arrays, t.limits(reference, edge.gain))
    if problem := usual or t.problem(None, output, reference, edge.arrays):
        return problem
    limits, errors = np.array(t.limits(reference, edge.gain, own_size=True)), _errors(output, reference)
    if is_baseline or (errors <= limits).all():
        return None
    yardstick, its_errors = _yardstick(t, edge, reference)
    is_fair = (its_errors <= limits) & (MARGIN * its_errors < errors)  # for each output
    if not is_fair.any():
        return None
    problem = t.error_problem(output, reference, edge.arrays, list(np.where(is_fair, limits, np.inf)))
    return problem and f"which {yardstick} copes with, {problem}"


def _is_defined(t: Trial, name: str, edge: Edge) -> bool:
    """The probe never asked for this input, so its layer may have no answer to it."""
    try:
        return all(np.isfinite(each).all() for each in parts(t.data.answer(f"edge {name}", edge.arrays)))
    except Exception:
        t.enter("edges")
        return False


def _errors(outputs: Outputs, references: Outputs) -> np.ndarray:
    pairs = zip(parts(outputs), parts(references), strict=True)
    return np.array([deviation.distance(a, b).max() if a.shape == b.shape else np.inf for a, b in pairs])


def _yardstick(t: Trial, edge: Edge, reference: Outputs) -> tuple[str, np.ndarray]:
    """What can be had on this input, and its errors: stock, if that is ever as exact as the variant promises."""
    if "stock" in t.case.promises():
        stock = Trial(t.target, t.backend, t.data, "stock")
        is_as_exact = _meets_promise(t, stock.output)
        errors = _errors(stock.download(stock.call(*stock.upload(edge.arrays))), reference)
        t.enter("edges")
        if is_as_exact:
            return "stock", errors
    # A promise that leaves room for the matrix unit's operands must not be held to finer ones.
    coarse = t.target.on_device and _meets_promise(t, _as_float32_gives(t, t.arrays, MATRIX_ROUNDING))
    answers = (_as_float32_gives(t, edge.arrays, MATRIX_ROUNDING if coarse else 0, draw) for draw in range(DRAWS))
    return "float32", np.max([_errors(answer, reference) for answer in answers], axis=0)


def _meets_promise(t: Trial, outputs: Outputs) -> bool:
    """On the usual input."""
    return bool((_errors(outputs, t.reference) <= t.limits(t.reference)).all())


def _as_float32_gives(t: Trial, arrays: Sequence[np.ndarray], least_rounding: float, draw: int = 0) -> list[np.ndarray]:
    """A sound algorithm gives the rounded answer to inputs that are off in their last bit."""
    rng, nudged = np.random.default_rng(draw), []
    for array, spec in zip(arrays, t.data.inputs, strict=True):
        last_bit = max(ROUNDING[spec.dtype], least_rounding) if spec.dtype in ROUNDING else 0
        nudged.append((array * (1 + last_bit * rng.choice([-1, 1], array.shape))).astype(array.dtype))
    with t.data.progress.blaming(Blame.PROBE, "reference()"), np.errstate(all="ignore"):
        answers = [each.astype(np.float32) for each in parts(t.data.reference(nudged))]
    return [np.where(np.abs(each) < np.finfo(np.float32).tiny, 0, each) for each in answers]  # as on a device
