"""The check `races`: it inspects each custom launch of one call. The same inspections give their work and their time.

docs/races.md has the method.
"""

from dataclasses import replace

from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.program.inspection.inspector import Depth, Inspection, inspect
from tt_sceneseg.program.launches import Launch, intercepting
from tt_sceneseg.worker.trial import SKIP, Trial

NO_ROOM_TO_COUNT = "work was not counted: a launch's kernels are too large for that"


def races(trial: Trial) -> str | None:
    """Describe the first race in the variant's custom programs. Return None if there is none, and SKIP if unchecked."""
    custom_launches = sum(launch.work is None for launch in trial.capture.launches) if trial.capture else 0
    if not custom_launches:
        return SKIP

    depth = Depth.LATE_READS if trial.promise.expensive else Depth.ALL_DELAYS
    inspections: list[Inspection] = []
    trial.counted = []

    def inspect_and_run(launch: Launch) -> None:
        inspection = inspect(launch, depth, keeps_result=True, reads_clocks=not trial.target.simulated)
        if not inspection.has_taken_effect:
            launch.run()
        if account := Account.of(inspection):
            trial.counted.append(account.work)
        inspections.append(replace(inspection, record=None, clocked=None))  # a whole network's would fill the memory

    trial.soil()
    with intercepting(inspect_and_run):
        result = trial.run()

    for inspection in inspections:
        if inspection.races:
            return inspection.races[0].message
    if changed_output := trial.bits_problem(result):
        return f"the output depends on the processors' speed; {changed_output}"

    gaps = [inspection.gap for inspection in inspections if inspection.gap]
    if len(inspections) < custom_launches:
        gaps.append("a launch did not go through ttnn.generic_op")
    is_uncounted = len(trial.counted) < custom_launches
    if gaps:
        uncounted = ", and work not counted" if is_uncounted else ""
        trial.add_note(f"races were not checked{uncounted}: {'; '.join(dict.fromkeys(gaps))}")
        return SKIP
    if is_uncounted:
        trial.add_note(NO_ROOM_TO_COUNT)
    return None
