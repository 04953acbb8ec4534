"""The check `races`: it inspects each custom launch of one call. The same inspections give their work and their time.

docs/races.md has the method.
"""

import gzip
import json
from dataclasses import replace
from typing import Any

from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.cost.work import Work
from tt_sceneseg.program.inspection.inspector import Depth, Inspection, inspect
from tt_sceneseg.program.launches import Launch, intercepting
from tt_sceneseg.worker.trial import SKIP, Trial

NO_ROOM_TO_COUNT = "work was not counted: a launch's kernels are too large for that"
MOST_TIMELINES = 8  # that a row keeps


class LongestLaunches:
    """Keeps the timelines of the launches that take longest. Launches that do the same work count as one."""

    def __init__(self) -> None:
        self._traces: dict[Work, dict[str, Any]] = {}

    def add(self, account: Account) -> None:
        longest = sorted({*self._traces, account.work}, key=lambda work: work.modelled or (), reverse=True)
        self._traces = {work: self._traces.get(work) or account.trace() for work in longest[:MOST_TIMELINES]}

    def as_file(self) -> bytes:
        return gzip.compress(json.dumps(list(self._traces.values())).encode(), mtime=0) if self._traces else b""


def races(trial: Trial) -> str | None:
    """Describe the first race in the variant's custom programs. Return None if there is none, and SKIP if unchecked."""
    custom_launches = sum(launch.work is None for launch in trial.capture.launches) if trial.capture else 0
    if not custom_launches:
        return SKIP

    depth = Depth.LATE_READS if trial.promise.expensive else Depth.ALL_DELAYS
    inspections: list[Inspection] = []
    longest = LongestLaunches()
    trial.counted = []

    def inspect_and_run(launch: Launch) -> None:
        inspection = inspect(launch, depth, keeps_result=True, reads_clocks=not trial.target.simulated)
        if not inspection.has_taken_effect:
            launch.run()
        if account := Account.of(inspection):
            trial.counted.append(account.work)
            longest.add(account)
        inspections.append(replace(inspection, record=None, clocked=None))  # a whole network's would fill the memory

    trial.soil()
    with intercepting(inspect_and_run):
        result = trial.run()
    trial.timelines = longest.as_file()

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
