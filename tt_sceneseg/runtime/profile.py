"""The full-size frame, block by block, from ttnn's graph capture. Only the custom programs are run, to count them."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend, Capture
from tt_sceneseg.contract.case import Context
from tt_sceneseg.cost import timing
from tt_sceneseg.cost.work import Work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.program.instrument.inspection import Delays, inspecting
from tt_sceneseg.program.program import NOTED
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import SKIPPED, TtSceneSeg
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.messages import Activity, Blame


def rows(
    target: Target, backend: Backend, context: Context, progress: Announcer, preset: str, **knobs: Any
) -> Iterator[dict[str, Any]]:
    """One for each program. On a card, each has the measured time of its whole block."""
    model = TtSceneSeg(context.weights, context.order, preset=preset, **knobs)
    frame = backend.upload(np.zeros((1, 1, INPUT_HW[0], 3 * INPUT_HW[1]), np.uint8), "uint8", "row_major")
    device, counted = frame.device(), {}
    maps: dict[str, FeatureMap] = {}  # as in a real frame, only those that are still to be read

    def steps() -> Iterator[tuple[str, Callable[[], FeatureMap]]]:
        yield BLOCKS[0].name, partial(model.stem, frame)
        for before, block in pairwise(BLOCKS):
            x = maps[before.name] if before.name in SKIPPED else maps.pop(before.name)
            yield block.name, partial(model.block, block, x, maps.pop(block.skip) if block.skip else None)
        if preset != "accurate":
            logits = maps[BLOCKS[-1].name]
            yield "classes", lambda: FeatureMap(model.class_map(logits), logits.hw)

    for name, call in steps():
        progress.enter(Activity(f"profiling {name}", Blame.KERNEL))
        capture, noted, (spec, hw) = _captured(backend, call)
        model.release()  # the weights that a capture uploads are not real
        for launch in noted:
            if (key := repr(launch)) not in counted:
                counted[key] = _count(device, *launch)
        measured = None if target.simulated else block_time(target, backend, call)
        for work in capture.work([counted[repr(launch)] for launch in noted]):
            own = {"cores": work.cores, "useful_macs": work.useful_macs, "block_time_ns": measured}
            yield {"block": name, "op": work.op, **timing.columns([work], backend.cores), **own}
        maps[name] = FeatureMap(_zeros(device, spec), hw)


def _captured(backend: Backend, call: Callable[[], FeatureMap]) -> tuple[Capture, list[Any], tuple[Any, Any]]:
    """With the launches of its custom programs, and the form and size of its output."""
    noted: list[Any] = []
    outputs: list[Any] = []
    token = NOTED.set(noted)
    try:
        capture = backend.capture(lambda: outputs.append(((y := call()).tensor.spec, y.hw)))
    finally:
        NOTED.reset(token)
    assert capture
    return capture, noted, outputs[0]


def block_time(target: Target, backend: Backend, call: Callable[[], FeatureMap]) -> float:
    call()
    trace = backend.trace(lambda: call().tensor, calls=1, clocked=True)
    try:
        return statistics.median(trace.time().ticks for _ in range(target.pace.few)) / target.ticks_per_unit()
    finally:
        trace.release()


def _count(device: Any, program: Any, arguments: Any, specs: dict[str, Any]) -> Work:
    with inspecting(Delays(late=(), only_counts=True)) as inspection:
        program.launch(arguments, **{name: _zeros(device, spec) for name, spec in specs.items()})
    if inspection.unfollowed:
        raise RuntimeError(f"a program's work cannot be counted: {inspection.unfollowed[0]}")
    return inspection.launches[0].work()


def _zeros(device: Any, spec: Any) -> Tensor:
    import ttnn

    return ttnn.from_torch(torch.zeros(tuple(spec.shape)), spec=spec, device=device)
