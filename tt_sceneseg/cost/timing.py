"""Turns counted work into a floor and an estimate, both for a Blackhole p150. docs/time.md has the method."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tt_sceneseg.cost.work import CUSTOM, PRODUCT_KINDS, Work
from tt_sceneseg.hardware.formats import TILE

FITTED = Path(__file__).with_name("p150.json")
CLOCK_GHZ = 1.35
DRAM_BYTES_PER_NS = 512
MACS_PER_TILE_PRODUCT = TILE**3
CYCLES_PER_TILE_PRODUCT = 16  # on one core, in each pass of the fidelity
MACS_PER_CYCLE = MACS_PER_TILE_PRODUCT / CYCLES_PER_TILE_PRODUCT
LAUNCH_NS = 1900  # the least that a program in a trace takes


def limits(work: Work, cores: int) -> dict[str, float]:
    """Return the nanoseconds that each resource needs on its own, if the arithmetic is spread over so many cores."""
    return {
        "compute": work.macs * work.passes / (MACS_PER_CYCLE * cores * CLOCK_GHZ),
        "dram": work.dram_bytes / DRAM_BYTES_PER_NS,
        "launch": LAUNCH_NS,
    }


def terms(work: Work) -> dict[str, float]:
    """Return the quantities of which a program's kernel time is taken to be a weighted sum."""
    own_limits = limits(work, work.cores)
    values: dict[str, float] = {"constant": 1}
    if work.kind in (*PRODUCT_KINDS, CUSTOM):
        values["compute_ns"] = own_limits["compute"]
        values["products_a_core"] = work.macs / MACS_PER_TILE_PRODUCT / work.cores
    if work.kind in PRODUCT_KINDS:
        values["dram_ns"] = own_limits["dram"]
        values["fed_bytes"] = work.fed_bytes
        values["outputs_a_core"] = work.output_tiles / work.cores
    else:
        values["dram_bytes_a_core"] = work.dram_bytes / work.cores
        values["bytes_a_core"] = work.bytes / work.cores
        values["pages_a_core"] = work.pages / work.cores
    return values


def kernel_floor_ns(work: Work) -> float:
    """Return the least time of a program's kernels: on its own cores, and without its launch."""
    own_limits = limits(work, work.cores)
    return max(own_limits["compute"], own_limits["dram"])


def kernel_ns(work: Work, weights: dict[str, float]) -> float:
    """Estimate the time of a program's kernels with these weights of its terms. It is never below their floor."""
    weighted_sum = sum(weights[name] * value for name, value in terms(work).items())
    return max(weighted_sum, kernel_floor_ns(work))


@cache
def _weights_by_kind() -> dict[str, dict[str, float]]:
    """Return the fitted weights for each kind of program.

    No custom kernel is in the data. One is taken to move data as an elementwise op does, and to multiply as a matmul.
    """
    weights = json.loads(FITTED.read_text())["kinds"]
    weights[CUSTOM] = weights["matmul"] | weights["elementwise"]
    return weights


def _estimated_ns(work: Work) -> float:
    """Estimate one program's time with its launch. An op of no known kind is estimated as an elementwise one."""
    weights = _weights_by_kind()[work.kind or "elementwise"]
    return LAUNCH_NS + kernel_ns(work, weights)


def columns(programs: Sequence[Work], grid_cores: int) -> dict[str, Any]:
    """Return the result columns of work, floor and estimate for programs that run one after another.

    Each program's floor is set by its slowest resource. `bound` names the resource that sets most of their sum.
    """
    floor_by_bound: dict[str, float] = defaultdict(int)
    for work in programs:
        resource_ns = limits(work, grid_cores)
        slowest = _key_of_largest(resource_ns)
        floor_by_bound[slowest] += resource_ns[slowest]
    return {
        "macs": sum(work.macs for work in programs),
        "dram_bytes": sum(work.dram_bytes for work in programs),
        "floor_ns": sum(floor_by_bound.values()),
        "estimated_ns": sum(_estimated_ns(work) for work in programs),
        "bound": _key_of_largest(floor_by_bound) if programs else None,
    }


def _key_of_largest(times: dict[str, float]) -> str:
    return max(times, key=lambda name: times[name])
