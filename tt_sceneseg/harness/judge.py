"""The checks between variants, and a row's verdict."""

import statistics
from collections.abc import Mapping
from typing import Any

from tt_sceneseg.harness import compare
from tt_sceneseg.harness.measure import Measurement
from tt_sceneseg.probes.case import Promise


def against_stock(result: Measurement, promise: Promise, stock: Measurement | None) -> None:
    """A baseline that is itself wrong sets no limit. The variant's own absolute limit still holds."""
    if stock is None or stock is result or stock.output.shape != result.output.shape:
        return
    result.columns["values_differing"] = int(compare.differing(result.output, stock.output).sum())
    if promise.times_stock is None or not stock.columns.get("check_accuracy"):
        return
    metric = "max_abs_err" if promise.max_abs_err is not None or stock.columns["max_rel_err"] is None else "max_rel_err"
    ours, theirs = result.columns[metric], stock.columns[metric]
    result.columns["check_stock_ratio"] = ours <= max(promise.times_stock * theirs, promise.floor)
    if not result.columns["check_stock_ratio"]:
        result.problems["stock_ratio"] = f"error {ours:.3g} is over {promise.times_stock:g} times stock's {theirs:.3g}"


def add_times(
    result: Measurement, promise: Promise, variant: str, samples: Mapping[str, list[float]], backend: str
) -> None:
    time = statistics.median(samples[variant])
    result.columns |= {"time": time, "time_samples": samples[variant]}
    if "stock" not in samples or time <= 0:
        return
    speedup = result.columns["speedup"] = statistics.median(samples["stock"]) / time
    if promise.faster and backend != "cpu":
        result.columns["check_faster"] = speedup > 1
        if speedup <= 1:
            result.problems["faster"] = f"it takes {1 / speedup:.2f} times as long as stock"


def verdict(result: Measurement) -> dict[str, Any]:
    if not result.problems:
        return {"status": "passed", "reason": None}
    first, *others = result.problems
    also = f" (also failed: {', '.join(others)})" if others else ""
    return {"status": "failed", "failed_check": first, "reason": result.problems[first] + also}
