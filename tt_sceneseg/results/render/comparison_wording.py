"""A comparison in words."""

from tt_sceneseg.results.analysis.changes import WORK
from tt_sceneseg.results.analysis.comparison import SAME, WORSE, Comparison, Difference, comparable_counts
from tt_sceneseg.results.render.wording import CLOCKS, Table, duration

FEW = 20  # rows, of which those that are the same are shown too


def setting(comparison: Comparison) -> str:
    backend = next(row["backend"] for each in comparison.differences for row in (each.base, each.head) if row)
    turns = f"after {comparison.turns} turn{'s' * (comparison.turns > 1)}" if comparison.turns else "as stored"
    return (
        f"From {comparison.base} to {comparison.head}, {turns}, with a threshold of {100 * comparison.threshold:g}%."
        f" Backend {backend} ({CLOCKS.get(backend, '')})."
    )


def worth_showing(comparison: Comparison) -> list[Difference]:
    return [each for each in comparison.differences if each.verdict != SAME or len(comparison.differences) <= FEW]


def table(differences: list[Difference]) -> Table:
    return ["verdict", "what", "status", "error", "bits", "work", "time"], [
        [each.verdict, " ".join(each.key), *cells(each)] for each in differences
    ]


def cells(each: Difference) -> list[str]:
    base, head, verdicts = each.base, each.head, each.verdicts
    if not (base and head):
        return [(base or head or {})["status"], "", "", "", ""]
    status = " → ".join(dict.fromkeys([base["status"], head["status"]]))
    errors = dict.fromkeys(f"{row['max_abs_err']:.1e}" for row in (base, head) if "error" in verdicts)
    work = verdicts.get("work", "")
    if work and work != SAME:
        counts = (name for name in comparable_counts(base, head) if base[name] != head[name])
        work = "; ".join(f"{WORK[name]} {base[name]:,} → {head[name]:,}" for name in counts)
    return [status, " → ".join(errors), verdicts.get("output", ""), work, _time(each, head["time_unit"])]


def _time(each: Difference, unit: str) -> str:
    if not (ratio := each.time):
        return ""
    interval = f"{ratio.low - 1:+.1%} to {ratio.high - 1:+.1%}" if ratio.low else "no interval"
    launch = ", at launch cost" if each.head and each.head["at_launch_cost"] else ""
    return (
        f"{duration(ratio.before, unit)} → {duration(ratio.after, unit)}: {ratio.middle - 1:+.1%} ({interval}){launch}"
    )


def trouble(comparison: Comparison) -> list[tuple[str, str | None]]:
    """Why a row no longer passes, with the command that shows it."""
    heads = [each.head for each in comparison.differences if each.head and each.verdicts.get("status") == WORSE]
    return [
        (
            f"{row['probe']} {row['case']} {row['variant']}: {row['failed_check'] or row['status']}: {row['reason']}",
            row["reproduce"],
        )
        for row in heads
    ]
