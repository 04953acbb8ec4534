"""The check `races`: it inspects each custom launch of one call. The same inspections count their work.

docs/races.md has the method.
"""

from tt_sceneseg.program.inspection.inspector import Depth, Inspection, inspect
from tt_sceneseg.program.launches import Launch, intercepting
from tt_sceneseg.worker.trial import SKIP, Trial


def races(trial: Trial) -> str | None:
    """Describe the first race in the variant's custom programs. Return None if there is none, and SKIP if unchecked."""
    custom_launches = sum(launch.work is None for launch in trial.capture.launches) if trial.capture else 0
    if not custom_launches:
        return SKIP

    depth = Depth.LATE_READS if trial.promise.expensive else Depth.ALL_DELAYS
    inspections: list[Inspection] = []

    def inspect_and_run(launch: Launch) -> None:
        inspections.append(inspect(launch, depth, keeps_result=True))
        if not inspections[-1].has_taken_effect:
            launch.run()

    trial.soil()
    with intercepting(inspect_and_run):
        result = trial.run()
    trial.counted = [inspection.work for inspection in inspections if inspection.work]

    for inspection in inspections:
        if inspection.races:
            return inspection.races[0].message
    if changed_output := trial.bits_problem(result):
        return f"the output depends on the processors' speed; {changed_output}"

    gaps = [inspection.gap for inspection in inspections if inspection.gap]
    if len(inspections) < custom_launches:
        gaps.append("a launch did not go through ttnn.generic_op")
    if gaps:
        uncounted = ", and work not counted" if len(trial.counted) < custom_launches else ""
        trial.add_note(f"races were not checked{uncounted}: {'; '.join(dict.fromkeys(gaps))}")
        return SKIP
    return None
