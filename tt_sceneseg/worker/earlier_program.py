"""The check `earlier_program`: the output does not depend on what the last program left in the compute units."""

import numpy as np

from tt_sceneseg.contract.case import Outputs
from tt_sceneseg.program.leftovers import Leftovers
from tt_sceneseg.worker import deviation
from tt_sceneseg.worker.messages import LOOK_FOR_AN_INIT
from tt_sceneseg.worker.trial import SKIP, BadValues, Trial

DEPENDS = f"the output depends on what an earlier program left, so {LOOK_FOR_AN_INIT}"


def earlier_program(trial: Trial) -> str | None:
    """After a program that leaves a hostile state, a call gives the bits of the first, which met a blank one."""
    if trial.promise.expensive:
        return SKIP
    if trial.first_leaving.gap:
        trial.add_note(f"earlier_program was not checked: {trial.first_leaving.gap}")
        return SKIP
    if not trial.first_leaving.launches:
        return SKIP

    output = _output_after(Leftovers.HOSTILE, trial)
    if _is_the_first(output, trial):
        return None
    what = DEPENDS if _follows_the_state(trial) else "the output's bits changed"

    def other_bits(_index: int, part: np.ndarray, first: np.ndarray) -> BadValues:
        return BadValues(what, deviation.differing(part, first))

    return trial.problem(other_bits, output, trial.output)


def _follows_the_state(trial: Trial) -> bool:
    """Tell a kernel that lacks an init call from one whose output changes from call to call in any case."""
    if _is_the_first(_output_after(Leftovers.HOSTILE, trial), trial):
        return False
    return _is_the_first(_output_after(Leftovers.BLANK, trial), trial)


def _output_after(leftovers: Leftovers, trial: Trial) -> Outputs:
    with trial.on_soiled_memory(), trial.meeting(leftovers):
        result = trial.run()
    return trial.download(result)


def _is_the_first(output: Outputs, trial: Trial) -> bool:
    return _bits(output) == _bits(trial.output)


def _bits(outputs: Outputs) -> list[bytes]:
    return [part.tobytes() for part in deviation.parts(outputs)]
