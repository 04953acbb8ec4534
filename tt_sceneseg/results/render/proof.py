"""What a run proved and what it did not, in two sentences that are computed from its rows."""

import pandas as pd

from tt_sceneseg.results.render import run_wording, wording
from tt_sceneseg.results.store.schema import PROFILE_CASE, PROFILE_VARIANT

# How a row ran on each backend, and what that leaves open.
HOW = {
    "cpu": "as torch formulations on the host",
    "sim": "with the C++ compiled and run on a simulator",
    "card": "on a card",
}
LEFT_OPEN = {
    "cpu": ["the C++ kernels (none was compiled)", "speed on a card"],
    "sim": ["results and speed on a card"],
}


def summary(run: pd.DataFrame) -> str:
    """Say what the run proved, and then what it did not."""
    gaps = _gaps(run)
    if not gaps:
        return _proved(run)
    return f"{_proved(run)} It says nothing about {_any_of(gaps)}."


def _proved(run: pd.DataFrame) -> str:
    how = HOW.get(run_wording.backend(run), "")
    run = run[(run["case"] != PROFILE_CASE) | (run["variant"] != PROFILE_VARIANT)]  # that row only counts work
    passed = int((run["status"] == "passed").sum())
    failed = int((run["status"] == "failed").sum())
    if not passed:
        sentence = "This run proved no row right"
    elif passed == 1:
        sentence = f"This run proved that 1 row of {len(run)} is right against float64, {how}"
    elif passed == len(run) == 2:
        sentence = f"This run proved that both rows are right against float64, {how}"
    elif passed == len(run):
        sentence = f"This run proved that all {passed} rows are right against float64, {how}"
    else:
        sentence = f"This run proved that {passed} rows of {len(run)} are right against float64, {how}"
    if failed:
        sentence += f"; {wording.counted(failed, 'row')} failed a check"
    return f"{sentence}."


def _gaps(run: pd.DataFrame) -> list[str]:
    """List what the run leaves open."""
    backend = run_wording.backend(run)
    gaps = list(LEFT_OPEN.get(backend, []))
    if backend == "card" and run["time"].isna().all():
        gaps.append("speed (nothing was timed)")
    if run_wording.has_stand_in_weights(run):
        gaps.append("the trained weights (it used a stand-in)")
    unmeasured = int((~run["status"].isin(["passed", "failed"])).sum())
    if unmeasured:
        gaps.append(f"the {wording.counted(unmeasured, 'row')} that it could not measure")
    with_notes = int(((run["status"] == "passed") & run["note"].notna()).sum())
    if with_notes:
        gaps.append(f"the checks that could not run on {wording.counted(with_notes, 'row')}")
    return gaps


def _any_of(things: list[str]) -> str:
    """Join things as in `a, b or c`."""
    *others, last = things
    return f"{', '.join(others)} or {last}" if others else last
