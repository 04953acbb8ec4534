"""Turns counted work into a floor and an estimate, both for a Blackhole p150. docs/time.md has the method."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tt_sceneseg.cost.cycles.costs import CLOCK_GHZ
from tt_sceneseg.cost.work import PRODUCT_KINDS, Estimate, Work
from tt_sceneseg.hardware.formats import TILE

FITTED = Path(__file__).with_name("p150.json")
DRAM_BYTES_PER_NS = 512
MACS_PER_TILE_PRODUCT = TILE**3
CYCLES_PER_TILE_PRODUCT = 16  # on one core, in each pass of the fidelity
MACS_PER_CYCLE = MACS_PER_TILE_PRODUCT / CYCLES_PER_TILE_PRODUCT
LAUNCH_NS = 1900  # the least that a program in a trace takes
BOUND_OF_TERM = {
    "constant": "launch",
    **dict.fromkeys(("compute_ns", "products_a_core", "outputs_a_core"), "compute"),
    **dict.fromkeys(("dram_ns", "dram_bytes_a_core"), "dram"),
    **dict.fromkeys(("fed_bytes", "bytes_a_core", "pages_a_core"), "transfers"),
}


def limits(work: Work, cores: int) -> dict[str, float]:
    """Return the nanoseconds that each resource needs on its own, if the arithmetic is spread over so many cores."""
    return {
        "compute": work.macs * work.passes / (MACS_PER_CYCLE * cores * CLOCK_GHZ),
        "vector": work.vector_cycles / (cores * CLOCK_GHZ),
        "dram": work.dram_bytes / DRAM_BYTES_PER_NS,
        "launch": LAUNCH_NS,
    }


def terms(work: Work) -> dict[str, float]:
    """Return the quantities of which a program's kernel time is taken to be a weighted sum."""
    own_limits = limits(work, work.cores)
    values: dict[str, float] = {"constant": 1}
    if work.kind in PRODUCT_KINDS:
        values["compute_ns"] = own_limits["compute"]
        values["products_a_core"] = work.macs / MACS_PER_TILE_PRODUCT / work.cores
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
    return max(_kernel_limits(work).values())


def vector_ns(work: Work) -> float:
    """Return the time of a program's vector work on its own cores. It is counted, so it has no fitted weight."""
    return limits(work, work.cores)["vector"]


def kernel_costs(work: Work, weights: dict[str, float]) -> dict[str, float]:
    """Estimate the time of a program's kernels with these weights of its terms, by what that time goes to.

    If the sum is below their floor, the resource that sets the floor gets the rest.
    """
    costs: dict[str, float] = defaultdict(float, vector=vector_ns(work))
    for name, value in terms(work).items():
        costs[BOUND_OF_TERM[name]] += weights[name] * value
    shortfall = kernel_floor_ns(work) - sum(costs.values())
    costs[_key_of_largest(_kernel_limits(work))] += max(shortfall, 0)
    return costs


def _kernel_limits(work: Work) -> dict[str, float]:
    return {resource: ns for resource, ns in limits(work, work.cores).items() if resource != "launch"}


@cache
def _weights_by_kind() -> dict[str, dict[str, float]]:
    """Return the fitted weights for each kind of stock op."""
    return json.loads(FITTED.read_text())["kinds"]


def estimate(work: Work) -> Estimate:
    """Estimate one program's time with its launch. An op of no known kind is estimated as an elementwise one."""
    if work.modelled:
        return Estimate(LAUNCH_NS + work.modelled.ns, work.modelled.bound if work.modelled.ns > LAUNCH_NS else "launch")
    weights = _weights_by_kind()[work.kind or "elementwise"]
    costs = kernel_costs(work, weights)
    costs["launch"] += LAUNCH_NS
    return Estimate(sum(costs.values()), _key_of_largest(costs))


def columns(programs: Sequence[Work], grid_cores: int) -> dict[str, Any]:
    """Return the result columns of work, floor and estimate for programs that run one after another.

    Each program's floor is set by its slowest resource. `bound` is that of the programs with most of the estimate.
    """
    estimated_by_bound: dict[str, float] = defaultdict(float)
    for estimated in map(estimate, programs):
        estimated_by_bound[estimated.bound] += estimated.ns
    return {
        "macs": sum(work.macs for work in programs),
        "dram_bytes": sum(work.dram_bytes for work in programs),
        "vector_cycles": sum(work.vector_cycles for work in programs),
        "transfers": sum(work.transfers for work in programs),
        "floor_ns": sum(max(limits(work, grid_cores).values()) for work in programs),
        "estimated_ns": sum(estimated_by_bound.values()),
        "bound": _key_of_largest(estimated_by_bound) if programs else None,
    }


def _key_of_largest(times: dict[str, float]) -> str:
    return max(times, key=lambda name: times[name])
