"""The full-size frame, block by block, from ttnn's graph capture. Only the custom programs are run, to count them."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends.base import Backend, Tensor
from tt_sceneseg.backends.instrument.inspection import Turn, inspecting
from tt_sceneseg.backends.program import NOTED
from tt_sceneseg.contract.case import Context
from tt_sceneseg.cost import timing
from tt_sceneseg.cost.work import Work
from tt_sceneseg.execution.messages import Blame, Stage
from tt_sceneseg.execution.progress import Progress
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW, Block
from tt_sceneseg.target import Target
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import TtSceneSeg


def rows(
    target: Target, backend: Backend, context: Context, progress: Progress, blocks: Sequence[Block] = BLOCKS
) -> Iterator[dict[str, Any]]:
    """One for each program. On a card, each has the measured time of its whole block."""
    model = TtSceneSeg(context.weights, context.order)
    frame = backend.upload(np.zeros((1, 1, INPUT_HW[0], 3 * INPUT_HW[1]), np.uint8), "uint8", "row_major")
    device, maps, counted = frame.device(), {}, {}
    call: Callable[[], FeatureMap] = partial(model.stem, frame)
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        progress.enter(Stage(f"profiling {block.name}", Blame.KERNEL))
        noted: list[Any] = []
        outputs: list[Any] = []
        token = NOTED.set(noted)
        capture = backend.capture(lambda: outputs.append(((y := call()).tensor.spec, y.hw)))  # noqa: B023
        NOTED.reset(token)
        model.release()  # the weights that a capture uploads are not real
        assert capture
        for launch in noted:
            if (key := repr(launch)) not in counted:
                counted[key] = _count(device, *launch)
        measured = None if target.simulated else block_time(target, backend, call)
        for work in capture.work([counted[repr(launch)] for launch in noted]):
            own = {"cores": work.cores, "useful_macs": work.useful_macs, "block_time_ns": measured}
            yield {"block": block.name, "op": work.op, **timing.columns([work], backend.cores), **own}
        if following:
            ((spec, hw),) = outputs
            maps[block.name] = FeatureMap(_zeros(device, spec), hw)
            call = partial(model.block, following, maps[block.name], maps.get(following.skip or ""))


def block_time(target: Target, backend: Backend, call: Callable[[], FeatureMap]) -> float:
    call()
    trace = backend.trace(lambda: call().tensor, calls=1, clocked=True)
    try:
        return statistics.median(trace.time().ticks for _ in range(target.pace.few)) / target.ticks_per_unit()
    finally:
        trace.release()


def _count(device: Any, program: Any, arguments: Any, specs: dict[str, Any]) -> Work:
    with inspecting(Turn(late=())) as inspection:
        program.launch(arguments, **{name: _zeros(device, spec) for name, spec in specs.items()})
    if inspection.unfollowed:
        raise RuntimeError(f"a program's work cannot be counted: {inspection.unfollowed[0]}")
    return inspection.launches[0].work()


def _zeros(device: Any, spec: Any) -> Tensor:
    import ttnn

    return ttnn.from_torch(torch.zeros(tuple(spec.shape)), spec=spec, device=device)
