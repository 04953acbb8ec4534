"""Sets the rows of two sides beside each other, and says what differs and whether head may pass.

The rules of what is worse are in `judge`. This module picks the values that they are asked about.
"""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tt_sceneseg.results.analysis import judge, time_ratio
from tt_sceneseg.results.analysis.judge import BETTER, CHANGED, SAME, UNCLEAR, WORSE
from tt_sceneseg.results.analysis.metrics import BASELINES, CHECKS_AND_COUNTS, UNTIMED_EMULATION_SINCE, WORK
from tt_sceneseg.results.analysis.time_ratio import MIN_TURNS, Ratio, Row
from tt_sceneseg.results.analysis.verdict import FAILED, NOT_ALL_MEASURED, PASSED

Key = tuple[str, str, str]  # probe, case, variant
Rows = Mapping[Key, Row]  # of one run

WRONG = "wrong"  # a check fails on head, and base did not pass either
ONLY_HEAD = "only in head"
BY_WEIGHT = (WORSE, WRONG, UNCLEAR, BETTER, CHANGED, SAME, ONLY_HEAD)  # the first that applies sums the others up
BY_INTEREST = (WORSE, WRONG, BETTER, CHANGED, ONLY_HEAD, UNCLEAR, SAME)  # the order of a table
REQUESTED_INPUTS = ("weights_hash", "channel_order")  # null in the rows of a probe that did not ask for them


class Turn(NamedTuple):
    """One measurement of both sides."""

    base: Rows
    head: Rows


class Objection(NamedTuple):
    """Why a row keeps the gate from passing."""

    exit_status: int  # FAILED if the row is worse or wrong, NOT_ALL_MEASURED if that is not known
    reason: str


@dataclass(frozen=True)
class Difference:
    """One variant of one case, on both sides."""

    key: Key
    base: Row | None
    head: Row | None
    time: Ratio | None
    verdicts: Mapping[str, str]  # by metric: status, and those of checks, error, output, work and time that apply
    objection: Objection | None

    @property
    def exit_status(self) -> int:
        """The status that the comparison would have if this were its only row."""
        return self.objection.exit_status if self.objection else PASSED

    @property
    def verdict(self) -> str:
        """The row in one word."""
        if WORSE in self.verdicts.values():
            return WORSE
        if self.exit_status == FAILED:
            return WRONG
        if self.exit_status == NOT_ALL_MEASURED:
            return UNCLEAR
        if not self.base:
            return ONLY_HEAD
        return min(self.verdicts.values(), key=BY_WEIGHT.index)


@dataclass(frozen=True)
class Comparison:
    """All the rows of two sides. `base` and `head` are the refs or run ids as the user named them."""

    base: str
    head: str
    differences: Sequence[Difference]
    threshold: float
    turns: int  # 0 for stored runs
    base_commit: str | None = None
    head_commit: str | None = None  # None for the working tree, and for a stored run

    @property
    def title(self) -> str:
        return f"{self.base} → {self.head}"

    @property
    def exit_status(self) -> int:
        """0 only if every row of head was measured and none is worse."""
        statuses = {difference.exit_status for difference in self.differences}
        if FAILED in statuses:
            return FAILED
        return PASSED if statuses == {PASSED} else NOT_ALL_MEASURED

    @property
    def verdict(self) -> str:
        """The comparison in one line, as in `WORSE: 1 worse, 3 same`."""
        counts = Counter(difference.verdict for difference in self.differences)
        words = sorted(counts, key=BY_WEIGHT.index)
        if self.exit_status == NOT_ALL_MEASURED:
            heading = "not all measured"
        elif words == [SAME, ONLY_HEAD]:
            heading = CHANGED
        else:
            heading = words[0]
        return f"{heading.upper()}: " + ", ".join(f"{counts[word]} {word}" for word in words)


def by_key(rows: Sequence[Row]) -> Rows:
    return {(row["probe"], row["case"], row["variant"]): row for row in rows}


def of_turns(turns: Sequence[tuple[Rows, Rows]], threshold: float) -> list[Difference]:
    """Judge two commits. The first turn has the checks; later ones only time the rows that were not clear yet."""
    base, first_head = turns[0]
    head = _with_later_trouble(first_head, [rows for _, rows in turns[1:]])
    timed = _timed_keys(base, head)
    ratios = {}
    for key in timed:
        pairs = [(before[key], after[key]) for before, after in turns if _both_timed(before.get(key), after.get(key))]
        ratios[key] = time_ratio.of_turns(pairs, len(timed))
    return _differences(base, head, ratios, threshold)


def of_runs(base: Rows, head: Rows, threshold: float) -> list[Difference]:
    """Judge two stored runs. They took no turns, so how far the stock ops moved stands for the machine's drift."""
    timed = _timed_keys(base, head)
    stock_keys = [key for key in timed if base[key]["variant"] in BASELINES]
    stock_moves = [abs(math.log(head[key]["time"] / base[key]["time"])) for key in stock_keys]
    ratios = {}
    for key in timed:
        if _machine(base[key]) != _machine(head[key]) or on_other_grids(base[key], head[key]):
            drift = math.inf
        elif base[key]["time_unit"] == "sim_clocks":
            drift = 0
        else:
            drift = statistics.median(stock_moves or [0])
        ratios[key] = time_ratio.of_samples(base[key], head[key], len(timed), drift)
    return _differences(base, head, ratios, threshold)


def comparable_counts(base: Row, head: Row) -> list[str]:
    """Name the counts of work that both rows have. In a row with no floor, DRAM bytes are a probe's own figure."""
    if on_other_grids(base, head):
        return []
    same_source = (base["floor_ns"] is None) == (head["floor_ns"] is None)
    return [name for name in WORK if _both_have(name, base, head) and (same_source or name != "dram_bytes")]


def on_other_grids(base: Row, head: Row) -> bool:
    """Say whether a simulator had another grid on each side. Its errors, bits, work and times then differ anyway."""
    return head["backend"] == "sim" and _both_have("grid", base, head) and base["grid"] != head["grid"]


def checks_that_ran(row: Row) -> set[str]:
    """Name the checks that a row has had, and the counts of work that it has."""
    return {name for name, column in CHECKS_AND_COUNTS.items() if row[column] is not None}


def _machine(row: Row) -> str:
    return row["board_id"] or row["host"]


def _timed_keys(base: Rows, head: Rows) -> list[Key]:
    return [key for key in base if _both_timed(base[key], head.get(key))]


def _both_timed(base: Row | None, head: Row | None) -> bool:
    if not (base and head):
        return False
    return bool(base["time"] and head["time"]) and base["time_source"] == head["time_source"]


def _both_have(column: str, base: Row, head: Row) -> bool:
    return base[column] is not None and head[column] is not None


def _with_later_trouble(head: Rows, later_turns: Sequence[Rows]) -> Rows:
    """Give a row that passed its checks the status of a later turn in which it hung, crashed or failed."""
    rows = dict(head)
    for later_rows in later_turns:
        for key, later in later_rows.items():
            if key in rows and rows[key]["status"] == "passed" and later["status"] in judge.BROKEN:
                trouble = {column: later[column] for column in ("status", "failed_check", "reason", "reproduce")}
                if later["failed_check"] == "timed_output":  # the time of a wrong result counts for nothing
                    trouble |= {"time": None, "speedup": None}
                rows[key] = {**rows[key], **trouble}
    return rows


def _differences(base: Rows, head: Rows, ratios: Mapping[Key, Ratio], threshold: float) -> list[Difference]:
    """Judge every row of either side, and put those that fail the gate first."""
    broken_probes = {row["probe"] for row in base.values() if row["status"] in judge.BROKEN}
    differences = []
    for key in {**base, **head}:
        before = base.get(key)
        after = head.get(key)
        ratio = ratios.get(key)
        verdicts = _exact_verdicts(before, after)
        if ratio:
            verdicts["time"] = judge.of_time(ratio.low, ratio.high, threshold)
        objection = _objection_to_head(after, verdicts)
        if before and after and not objection:
            doubt = (
                _doubt_of_base(before, broken_probes)
                or _doubt_of_grid(before, after)
                or _doubt_of_time(before, after, ratio, verdicts, threshold)
            )
            objection = Objection(NOT_ALL_MEASURED, doubt) if doubt else None
        differences.append(Difference(key, before, after, ratio, verdicts, objection))
    return sorted(differences, key=lambda row: (row.objection is None, BY_INTEREST.index(row.verdict)))


def _exact_verdicts(base: Row | None, head: Row | None) -> dict[str, str]:
    """Judge all that has no noise: everything but the time."""
    status_before = base["status"] if base else None
    status_after = head["status"] if head else None
    verdicts = {"status": judge.of_status(status_before, status_after)}
    if not (base and head):
        return verdicts
    if had_the_same_inputs(base, head) and not on_other_grids(base, head):
        if _both_have("max_abs_err", base, head):
            verdicts["error"] = judge.of_error(base["max_abs_err"], head["max_abs_err"])
        if _both_have("output_hash", base, head):
            verdicts["output"] = judge.of_output(base["output_hash"], head["output_hash"])
    if status_before == status_after == "passed":
        verdicts["checks"] = judge.of_checks(checks_that_ran(base), checks_that_ran(head))
        counts = [judge.of_count(base[name], head[name]) for name in comparable_counts(base, head)]
        if counts:
            verdicts["work"] = min(counts, key=BY_WEIGHT.index)
    return verdicts


def had_the_same_inputs(base: Row, head: Row) -> bool:
    if base["seed"] != head["seed"] or base["sample_hash"] != head["sample_hash"]:
        return False
    return all(base[column] == head[column] for column in REQUESTED_INPUTS if _both_have(column, base, head))


def _objection_to_head(head: Row | None, verdicts: Mapping[str, str]) -> Objection | None:
    """Object to a row that is worse, or that did not pass on head, whatever it did on base."""
    if not head:
        return Objection(FAILED, "head does not have it, so it proves nothing any more")
    worse = [metric for metric, verdict in verdicts.items() if verdict == WORSE]
    if head["status"] != "passed":
        exit_status = FAILED if worse or head["status"] == "failed" else NOT_ALL_MEASURED
        return Objection(exit_status, f"{head['failed_check'] or head['status']}: {head['reason']}")
    if worse:
        return Objection(FAILED, f"worse in its {' and '.join(worse)}")
    return None


def _doubt_of_base(base: Row, broken_probes: set[str]) -> str | None:
    """Say why there is nothing to hold head to. A base that is broken holds its larger cases back, which is fine."""
    if base["status"] == "not_run" and base["probe"] not in broken_probes:
        return f"it did not run on base: {base['reason']}"
    return None


def _doubt_of_grid(base: Row, head: Row) -> str | None:
    if on_other_grids(base, head):
        return f"base was simulated on {base['grid']} cores and head on {head['grid']}, so no figure can be compared"
    return None


def _doubt_of_time(
    base: Row, head: Row, ratio: Ratio | None, verdicts: Mapping[str, str], threshold: float
) -> str | None:
    """Say why a time that base has cannot be taken as no worse on head."""
    if not base["time"] or _is_untimed_emulation(base, head):
        return None
    if not head["time"]:
        return "base was timed, and head was not"
    if not ratio:
        return "the two times are from different clocks"
    if _machine(base) != _machine(head):
        return "the two times are from different boards or hosts"
    if not ratio.has_interval:
        return f"its time was not judged, which takes {MIN_TURNS} turns; give a larger --budget"
    if verdicts["time"] == UNCLEAR and ratio.leans_slower(threshold):
        return "it is probably slower, but the times are too noisy to prove that"
    return None


def _is_untimed_emulation(base: Row, head: Row) -> bool:
    """Say whether base is from a release that still timed what head leaves untimed on purpose."""
    if head["time"] or head["backend"] != "cpu":
        return False
    return (base["schema_version"] or 1) < UNTIMED_EMULATION_SINCE <= (head["schema_version"] or 1)
