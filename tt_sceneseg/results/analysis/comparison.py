"""Two sides row by row: what differs, and how sure that is. Rows in, verdicts out."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from tt_sceneseg.results.analysis import judge, levels
from tt_sceneseg.results.analysis.baseline import INPUTS
from tt_sceneseg.results.analysis.changes import BASELINES, WORK

Key = tuple[str, str, str]  # probe, case, variant
Rows = Mapping[Key, Mapping[str, Any]]  # of one run

WORSE, UNCLEAR, BETTER, CHANGED, SAME = VERDICTS = ("worse", "cannot tell", "better", "changed", "same")
ONLY_BASE, ONLY_HEAD = "only in base", "only in head"
RISK = 0.02  # that any of a comparison's intervals misses its true ratio, at one look
MIN_TURNS = 3  # before a time that is not simulated is judged


class Ratio(NamedTuple):
    """Head's time over base's."""

    low: float
    middle: float
    high: float
    before: float
    after: float

    def verdict(self, threshold: float) -> str:
        limit = 1 + threshold
        if self.low > limit:
            return WORSE
        if self.high < 1 / limit:
            return BETTER
        return SAME if 1 / limit <= self.low and self.high <= limit else UNCLEAR


@dataclass(frozen=True)
class Difference:
    key: Key
    base: Mapping[str, Any] | None
    head: Mapping[str, Any] | None
    time: Ratio | None
    verdicts: Mapping[str, str]  # by metric, for those that both sides have

    @property
    def verdict(self) -> str:
        if WORSE not in self.verdicts.values() and not (self.base and self.head):
            return ONLY_BASE if self.base else ONLY_HEAD
        return min(self.verdicts.values(), key=VERDICTS.index)


@dataclass(frozen=True)
class Comparison:
    base: str
    head: str
    differences: Sequence[Difference]
    threshold: float
    turns: int  # 0 for stored runs

    @property
    def exit_status(self) -> int:
        if any(each.verdict == WORSE for each in self.differences):
            return 1
        return 3 if any(each.head and each.head["status"] == "not_run" for each in self.differences) else 0

    @property
    def verdict(self) -> str:
        counts = Counter(each.verdict for each in self.differences)
        words = (*VERDICTS, ONLY_BASE, ONLY_HEAD)
        word = "NOT ALL MEASURED" if self.exit_status == 3 else next(each for each in words if counts[each])
        word = CHANGED if word == SAME and len(counts) > 1 else word
        return f"{word.upper()}: " + ", ".join(f"{counts[each]} {each}" for each in words if counts[each])


def by_key(rows: Sequence[Mapping[str, Any]]) -> Rows:
    return {(row["probe"], row["case"], row["variant"]): row for row in rows}


def of_turns(turns: Sequence[tuple[Rows, Rows]], threshold: float) -> list[Difference]:
    """The first turn has the checks. Later ones have only times, of the cases that were not clear yet."""
    base, head = turns[0]
    timed, ratios = _timed(base, head), {}
    for key in timed:
        pairs = [_times(ours[key], theirs[key]) for ours, theirs in turns if key in _timed(ours, theirs, key)]
        if len(pairs) == 1 and base[key]["time_unit"] == "sim_clocks":
            ratios[key] = _of_samples(base[key], head[key], len(timed), drift=0)
        else:
            ratios[key] = _of_pairs(pairs, len(timed))
    return _differences(base, head, ratios, threshold)


def of_runs(base: Rows, head: Rows, threshold: float) -> list[Difference]:
    """Stored runs took no turns. How far the stock ops moved between them stands for the drift."""
    timed, ratios = _timed(base, head), {}
    moves = [abs(math.log(head[key]["time"] / base[key]["time"])) for key in timed if key[2] in BASELINES]
    for key in timed:
        drift = 0.0 if base[key]["time_unit"] == "sim_clocks" else statistics.median(moves or [0])
        elsewhere = _machine(base[key]) != _machine(head[key])
        ratios[key] = _of_samples(base[key], head[key], len(timed), math.inf if elsewhere else drift)
    return _differences(base, head, ratios, threshold)


def _machine(row: Mapping[str, Any]) -> str:
    return row["board_id"] or row["host"]


def _timed(base: Rows, head: Rows, *among: Key) -> list[Key]:
    return [key for key in among or base if _both_timed(base.get(key), head.get(key))]


def _both_timed(base: Mapping[str, Any] | None, head: Mapping[str, Any] | None) -> bool:
    return bool(base and head and base["time"] and head["time"] and base["time_source"] == head["time_source"])


def _times(base: Mapping[str, Any], head: Mapping[str, Any]) -> tuple[float, float]:
    """On `cpu`, whatever else the machine does only adds time, so each side has the fastest of as many samples."""
    if base["backend"] != "cpu":
        return base["time"], head["time"]
    before, after = (row["time_samples"] or [row["time"]] for row in (base, head))
    return min(before[: len(after)]), min(after[: len(before)])


def _of_pairs(pairs: Sequence[tuple[float, float]], series: int) -> Ratio:
    """Student's interval over the turns, since samples within one process share its luck."""
    logs = [math.log(after / before) for before, after in pairs]
    enough = len(logs) >= MIN_TURNS
    reach = _student(len(logs), series) * statistics.stdev(logs) / math.sqrt(len(logs)) if enough else math.inf
    return _ratio(statistics.fmean(logs), reach, *(statistics.median(side) for side in zip(*pairs, strict=True)))


def _of_samples(base: Mapping[str, Any], head: Mapping[str, Any], series: int, drift: float) -> Ratio:
    """A run's time is trusted no more than one of its samples."""
    samples = [np.array(row["time_samples"] or [row["time"]]) for row in (base, head)]
    spread = math.hypot(*(float(levels.spread(each)) for each in samples))
    reach = _student(max(sum(map(len, samples)) - 1, 2), series) * spread
    return _ratio(math.log(head["time"] / base["time"]), reach + drift, base["time"], head["time"])


def _student(count: int, series: int) -> float:
    return float(stdtrit(count - 1, 1 - RISK / 2 / series))


def _ratio(middle: float, reach: float, before: float, after: float) -> Ratio:
    return Ratio(math.exp(middle - reach), math.exp(middle), math.exp(min(middle + reach, 700)), before, after)


def _differences(base: Rows, head: Rows, ratios: Mapping[Key, Ratio], threshold: float) -> list[Difference]:
    found = []
    for key in {**base, **head}:
        verdicts = _exact_verdicts(base.get(key), head.get(key))
        if key in ratios:
            verdicts["time"] = ratios[key].verdict(threshold)
        found.append(Difference(key, base.get(key), head.get(key), ratios.get(key), verdicts))
    order = (WORSE, BETTER, CHANGED, ONLY_BASE, ONLY_HEAD, UNCLEAR, SAME)
    return sorted(found, key=lambda each: order.index(each.verdict))


def comparable_counts(base: Mapping[str, Any], head: Mapping[str, Any]) -> list[str]:
    """In a row with no floor, DRAM bytes are a probe's own figure and not a count."""
    counted = base["floor_ns"] is not None and head["floor_ns"] is not None
    return [name for name in WORK if None not in (base[name], head[name]) and (counted or name == "programs")]


def _exact_verdicts(base: Mapping[str, Any] | None, head: Mapping[str, Any] | None) -> dict[str, str]:
    if not (base and head):
        is_new_trouble = head and head["status"] not in ("passed", "unsupported", "not_run")
        return {"status": WORSE} if is_new_trouble else {}
    verdicts = {"status": _status(base["status"], head["status"])}

    def both(column: str) -> bool:
        return base[column] is not None and head[column] is not None

    if all(base[column] == head[column] for column in (*INPUTS, "sample_hash")):
        if both("max_abs_err"):
            verdicts["error"] = judge.of_error(base["max_abs_err"], head["max_abs_err"])
        if both("output_hash"):
            verdicts["output"] = SAME if base["output_hash"] == head["output_hash"] else CHANGED
    counts = comparable_counts(base, head)
    if counts and base["status"] == head["status"] == "passed":
        growth = [head[name] - base[name] for name in counts]
        verdicts["work"] = WORSE if max(growth) > 0 else BETTER if min(growth) < 0 else SAME
    return verdicts


def _status(before: str, after: str) -> str:
    if "not_run" in (before, after):
        return UNCLEAR
    if before == after:
        return SAME
    return BETTER if after == "passed" else WORSE if before in ("passed", "unsupported") else CHANGED
