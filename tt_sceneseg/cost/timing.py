"""The floor and the estimate, both for a Blackhole p150. docs/time.md has the method and its error."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tt_sceneseg.cost.work import CUSTOM, Work
from tt_sceneseg.hardware.tensix import TILE

FITTED = Path(__file__).with_name("p150.json")
CLOCK_GHZ = 1.35
DRAM_BYTES_PER_NS = 512
MACS_PER_CYCLE = TILE**3 / 16  # on one core at LoFi; each further phase takes as long again
LAUNCH_NS = 1900  # the least that a program in a trace takes


def limits(work: Work, cores: int) -> dict[str, float]:
    """The time that each resource needs on its own."""
    return {
        "compute": work.macs * work.phases / (MACS_PER_CYCLE * cores * CLOCK_GHZ),
        "dram": work.dram_bytes / DRAM_BYTES_PER_NS,
        "launch": LAUNCH_NS,
    }


def terms(work: Work) -> dict[str, float]:
    """What the time of a program's kernels is fitted to."""
    own = limits(work, work.cores)
    products = {"compute_ns": own["compute"], "products_a_core": work.macs / TILE**3 / work.cores}
    if work.kind in ("conv", "matmul"):
        moved = {"dram_ns": own["dram"], "fed_bytes": work.fed_bytes, "outputs_a_core": work.output_tiles / work.cores}
        return {"constant": 1} | products | moved
    moved = {
        "dram_bytes_a_core": work.dram_bytes / work.cores,
        "bytes_a_core": work.bytes / work.cores,
        "pages_a_core": work.pages / work.cores,
    }
    return {"constant": 1} | (products if work.kind == CUSTOM else {}) | moved


def kernel_floor_ns(work: Work) -> float:
    """On its own cores, and without its launch."""
    own = limits(work, work.cores)
    return max(own["compute"], own["dram"])


def kernel_ns(work: Work, weights: dict[str, float]) -> float:
    return max(sum(weights[name] * value for name, value in terms(work).items()), kernel_floor_ns(work))


@cache
def _fitted() -> dict[str, dict[str, float]]:
    """No custom kernel is in the data. One is taken to move data as an elementwise op, and to multiply as a matmul."""
    kinds = json.loads(FITTED.read_text())["kinds"]
    return kinds | {CUSTOM: kinds["matmul"] | kinds["elementwise"]}


def columns(programs: Sequence[Work], grid_cores: int) -> dict[str, Any]:
    """For programs that run one after another. An op of no known kind is estimated as an elementwise one."""
    floors: Counter[str] = Counter()
    for work in programs:
        bound, time = max(limits(work, grid_cores).items(), key=lambda item: item[1])
        floors[bound] += time  # type: ignore[assignment]
    return {
        "macs": sum(work.macs for work in programs),
        "dram_bytes": sum(work.dram_bytes for work in programs),
        "floor_ns": floors.total(),
        "estimated_ns": sum(LAUNCH_NS + kernel_ns(work, _fitted()[work.kind or "elementwise"]) for work in programs),
        "bound": floors.most_common(1)[0][0] if floors else None,
    }
