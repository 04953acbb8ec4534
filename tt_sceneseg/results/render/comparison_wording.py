"""Puts a comparison into words, for the terminal, the summary, JUnit and Prefect's artifact."""

import math

from tt_sceneseg.results.analysis.comparison import (
    Comparison,
    Difference,
    checks_that_ran,
    comparable_counts,
    had_the_same_inputs,
)
from tt_sceneseg.results.analysis.judge import CHANGED, SAME, WORSE
from tt_sceneseg.results.analysis.metrics import WORK
from tt_sceneseg.results.analysis.time_ratio import Ratio, Row
from tt_sceneseg.results.render.wording import CLOCKS, Table

FEW_ROWS = 20  # up to this many, the rows that are the same are shown too
SHORT_HASH = 10
TIME_DIGITS = 5  # enough for two times to give the percentage that stands beside them
TIME_UNITS = (("s", 1e9), ("ms", 1e6), ("µs", 1e3))


def setting(comparison: Comparison) -> str:
    """Say what was set beside what, and how."""
    first = comparison.differences[0]
    backend = (first.base or first.head or {})["backend"]
    base = _side(comparison.base, comparison.base_commit)
    head = _side(comparison.head, comparison.head_commit)
    return (
        f"From {base} to {head}, {_turns(comparison.turns)}, with a threshold of {100 * comparison.threshold:g}%."
        f" Backend {backend} ({CLOCKS.get(backend, '')})."
    )


def worth_showing(comparison: Comparison) -> list[Difference]:
    """Pick the rows for the table: all of a few, and otherwise those that are not the same."""
    if len(comparison.differences) <= FEW_ROWS:
        return list(comparison.differences)
    return [difference for difference in comparison.differences if difference.verdict != SAME]


def table(differences: list[Difference]) -> Table:
    """Make a table with a line for each thing that differs in a row."""
    lines = []
    for difference in differences:
        first, *others = cells(difference)
        lines.append([difference.verdict, " ".join(difference.key), first])
        lines += [["", "", phrase] for phrase in others]
    return ["verdict", "what", "base → head"], lines


def cells(difference: Difference) -> list[str]:
    """Give a phrase for each thing that differs in a row, and one for its time."""
    base = difference.base
    head = difference.head
    if not head:
        return [f"{(base or {})['status']} → removed"]
    if not base:
        return [head["status"]]
    phrases = _exact_phrases(difference, base, head)
    if difference.time:
        phrases.append(_time(difference.time, head["time_unit"]))
        if head["at_launch_cost"]:
            phrases.append("head's time is at launch cost")
    elif base["time"] and not head["time"] and head["status"] == "passed":
        phrases.append("timed → not timed")
    return phrases or [head["status"]]


def trouble(comparison: Comparison) -> list[tuple[str, str | None]]:
    """Give each reason why the gate does not pass, once, with the command that shows it again."""
    by_reason: dict[str, list[Difference]] = {}
    for difference in comparison.differences:
        if difference.objection:
            by_reason.setdefault(difference.objection.reason, []).append(difference)
    lines = []
    for reason, (first, *others) in by_reason.items():
        more = f" and {len(others)} more" if others else ""
        command = first.head["reproduce"] if first.head and first.head["status"] != "passed" else None
        lines.append((f"{' '.join(first.key)}{more}: {reason}", command))
    return lines


def _side(name: str, commit: str | None) -> str:
    if not commit:
        return name
    if commit.startswith(name):
        return name[:SHORT_HASH]
    return f"{name} ({commit[:SHORT_HASH]})"


def _turns(count: int) -> str:
    if count == 0:
        return "as stored"
    return "after 1 turn" if count == 1 else f"after {count} turns"


def _exact_phrases(difference: Difference, base: Row, head: Row) -> list[str]:
    verdicts = difference.verdicts
    phrases = []
    if (base["status"], head["status"]) != ("passed", "passed"):
        phrases.append(f"{base['status']} → {head['status']}")
    if head["status"] == "passed" and (head["attempts"] or 1) > 1:
        phrases.append("flaky: head passed only when it was tried again")
    if not had_the_same_inputs(base, head):
        phrases.append("other inputs, so errors and bits were not compared")
    if verdicts.get("checks") == WORSE:
        lost = sorted(checks_that_ran(base) - checks_that_ran(head))
        phrases.append(f"no longer checked: {', '.join(lost)}")
    if verdicts.get("error", SAME) != SAME:
        phrases.append(f"error {base['max_abs_err']:.1e} → {head['max_abs_err']:.1e}")
    elif verdicts.get("output") == CHANGED:
        phrases.append("other output bits")
    if "work" in verdicts:
        moved = [name for name in comparable_counts(base, head) if base[name] != head[name]]
        phrases += [f"{WORK[name]} {base[name]:,} → {head[name]:,}" for name in moved]
    return phrases


def _time(ratio: Ratio, unit: str) -> str:
    """Give both times, the change from one to the other, and its interval."""
    interval = f"{ratio.low - 1:+.1%} to {ratio.high - 1:+.1%}" if ratio.has_interval else "no interval"
    if unit == "ns":
        shorter = min(ratio.before, ratio.after)
        name, scale = next((pair for pair in TIME_UNITS if shorter >= pair[1]), TIME_UNITS[-1])
        decimals = max(TIME_DIGITS - 1 - math.floor(math.log10(shorter / scale)), 0)
    else:
        name, scale, decimals = "clocks", 1, 0
    before = round(ratio.before / scale, decimals)
    after = round(ratio.after / scale, decimals)
    change = after / before - 1 if before else ratio.middle - 1
    return f"{before:,.{decimals}f} → {after:,.{decimals}f} {name}: {change:+.1%} ({interval})"
