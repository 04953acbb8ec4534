"""Run the checks on one variant, and give each finding as soon as it is made."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.system.errors import ProbeError
from tt_sceneseg.worker import checks, deviation, number_types, pictures
from tt_sceneseg.worker.deviation import parts
from tt_sceneseg.worker.messages import FIRST_CALL, Blame, Finding, Measurement, Mismatch, plain_text
from tt_sceneseg.worker.races import races
from tt_sceneseg.worker.trial import SKIP, Trial


def examine(trial: Trial, brief: bool = False, is_drawn: bool = False) -> Iterator[Measurement]:
    """Run every check that applies, and yield what is learnt piece by piece.

    `brief` is for the watcher, whose work is done once each program has run. `is_drawn` is for a size of a scan.
    """
    has_evidence = False
    for finding in _findings(trial, checks.AT_A_DRAWN_SIZE if is_drawn else _checks_for(trial, brief)):
        yield Measurement((finding,), _plain(trial.columns))
        if finding.problem and not has_evidence:
            has_evidence = True
            yield from _evidence(trial)
    yield Measurement(columns=_plain(trial.columns), timelines=trial.timelines)
    if not trial.shape_problem(trial.output, trial.reference):
        yield from _added_by_the_probe(trial)


def up_to_accuracy(trial: Trial) -> Measurement:
    """Run only the checks that judge the output of the first call."""
    pieces = (Measurement((finding,)) for finding in _findings(trial, [checks.finite, checks.accuracy]))
    return sum(pieces, Measurement()) + Measurement(columns=_plain(trial.columns))


def _findings(trial: Trial, chosen: list[checks.Check]) -> Iterator[Finding]:
    trial.enter(FIRST_CALL)
    wrong_shape = trial.shape_problem(trial.output, trial.reference)
    yield Finding("shape", wrong_shape)
    if wrong_shape:
        return
    expected = tuple(map(number_types.overflowing_as, parts(trial.output), parts(trial.reference)))
    trial.columns |= deviation.errors(trial.output, expected)
    trial.columns["output_hash"] = hashlib.sha256(_flat(trial.output).tobytes()).hexdigest()[:16]
    for check in chosen:
        trial.enter(check.__name__)
        problem = check(trial)
        if problem == SKIP:
            continue
        yield Finding(check.__name__, problem and plain_text(problem))
        # The failure goes out first, so that it stands even if the search for its cause hangs.
        if problem and (cause := checks.cause_of(check, problem, trial)):
            yield Finding(check.__name__, cause, replaces=True)
    trial.enter("checks()", Blame.PROBE)
    yield from trial.own_findings()


def _checks_for(trial: Trial, brief: bool) -> list[checks.Check]:
    if trial.case.takes_hours or trial.case.on_host:
        return checks.IN_ONE_CALL
    chosen = list(checks.ALWAYS)
    if not brief:
        chosen += [races, checks.work]  # `races` counts the work of the custom programs
    if trial.promise.expensive:
        return chosen
    if brief:
        return [*chosen, checks.trace]
    return chosen + checks.UNLESS_EXPENSIVE


def _evidence(trial: Trial) -> Iterator[Measurement]:
    """The data on which a check failed, and a picture of where the error is."""
    mismatch = trial.mismatch or Mismatch(trial.arrays, parts(trial.output)[0], parts(trial.reference)[0])
    yield Measurement(mismatch=mismatch)
    if mismatch.output.shape != mismatch.expected.shape:
        return
    hw = None if isinstance(trial.output, tuple) else trial.case.output_hw
    with trial.blaming(Blame.PROBE, "output_hw"):
        image = pictures.error_picture(mismatch.output, mismatch.expected, hw)
    yield Measurement(picture=pictures.encoded(".png", image))


def _added_by_the_probe(trial: Trial) -> Iterator[Measurement]:
    """The case's own columns and picture. The output goes with them, for the run to hold against stock's."""
    trial.enter("columns()", Blame.PROBE)
    yield Measurement(own_columns=_plain(trial.case.columns(trial)), output=_flat(trial.output))
    trial.enter("picture()", Blame.PROBE)
    image = trial.case.picture(trial)
    if image is not None:
        yield Measurement(picture=pictures.encoded(".jpg", image))


def _flat(outputs: Outputs) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # the soil is a signalling NaN
        return np.concatenate([part.ravel() for part in parts(outputs)])


def _plain(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The columns in Python's own types, in place of numpy's, torch's or a probe's."""

    def listed(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise ProbeError(f"a column cannot hold a {type(value).__name__}")
        return value.tolist()

    text = json.dumps(dict(columns.items()), default=listed, ensure_ascii=False)
    return json.loads(text.encode(errors="replace"))
