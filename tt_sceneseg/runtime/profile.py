"""The full-size frame, program by program, from ttnn's graph capture.

The frame is not computed. Only the custom programs are run, on zeros, to count their work.
"""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from tt_sceneseg.backends.base import Backend, Capture
from tt_sceneseg.cost import timing
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.hardware.target import Target
from tt_sceneseg.program.cpp import LINE_DIRECTIVE
from tt_sceneseg.program.program import NOTED, NotedLaunch, Program
from tt_sceneseg.reference.config import BLOCKS, INPUT_HW
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.results.render import timelines
from tt_sceneseg.runtime.custom_launches import learnt_of, zeros
from tt_sceneseg.tt.layers import FeatureMap
from tt_sceneseg.tt.model import SKIPPED, TtSceneSeg
from tt_sceneseg.worker.announcer import Announcer
from tt_sceneseg.worker.messages import Activity, Blame
from tt_sceneseg.worker.session import Session

BlockCall = Callable[[], FeatureMap]


class ModelContext(Protocol):
    """What the model is built from. A probe's `context` is one."""

    @property
    def weights(self) -> Weights: ...
    @property
    def order(self) -> str: ...


class Captured(NamedTuple):
    """What one block launches, and what it returns."""

    capture: Capture
    custom_launches: list[NotedLaunch]
    output_spec: Any
    output: FeatureMap  # without its tensor, which is not real


def of_frame(session: Session, preset: str, timeline: Path | None = None) -> list[dict[str, Any]]:
    """Profile the frame on a worker's device. The folder `timeline` gets a file for each custom launch."""
    session.forget_case()
    context = cast(ModelContext, session.context)
    return list(rows(session.target, session.backend, context, session.announcer, preset, timeline))


def rows(
    target: Target,
    backend: Backend,
    context: ModelContext,
    announcer: Announcer,
    preset: str,
    timeline: Path | None = None,
    **knobs: Any,
) -> Iterator[dict[str, Any]]:
    """A row for each program. On a card, each has the measured time of its whole block."""
    model = TtSceneSeg(context.weights, context.order, preset=preset, **knobs)
    frame = backend.upload(np.zeros((1, 1, INPUT_HW[0], 3 * INPUT_HW[1]), np.uint8), "uint8", "row_major")
    device = frame.device()
    file_numbers = count(1)
    outputs: dict[str, FeatureMap] = {}  # by block
    with_classes = preset != "accurate"
    for number, (name, call) in enumerate(_block_calls(model, frame, outputs, with_classes), 1):
        announcer.enter(Activity(f"profiling {name}", Blame.KERNEL))
        captured = _captured(backend, call)
        model.release()  # the weights that a capture uploads are not real
        custom_work = []
        for launch in captured.custom_launches:
            work, trace = learnt_of(launch, device)
            custom_work.append(work)
            if timeline:
                timelines.save(trace, timeline, next(file_numbers), f"{name} {trace['otherData']['file']}")
        kernel_names = (_name_of(launch.program) for launch in captured.custom_launches)
        measured = None if target.simulated else block_time(target, backend, call)
        for seen, work in zip(captured.capture.launches, captured.capture.work(custom_work), strict=True):
            is_custom = seen.work is None
            yield {
                "block": name,
                "op": work.op,
                "kernel": next(kernel_names) if is_custom else None,
                **timing.columns([work], backend.cores),
                "cores": work.cores,
                "useful_macs": work.useful_macs,
                "block_time_ns": measured,
            }
        outputs[name] = replace(captured.output, tensor=zeros(device, captured.output_spec))
        announcer.report(f"Profiled {name}, {number} of {len(BLOCKS) + with_classes}.")


def block_time(target: Target, backend: Backend, call: BlockCall) -> float:
    """The median time of the block in a trace."""
    call()
    trace = backend.trace(lambda: call().tensor, calls=1, clocked=True)
    try:
        return (
            statistics.median(trace.time().ticks for _ in range(target.pace.samples_if_slow)) / target.ticks_per_unit()
        )
    finally:
        trace.release()


def _block_calls(
    model: TtSceneSeg, frame: Tensor, outputs: dict[str, FeatureMap], with_classes: bool
) -> Iterator[tuple[str, BlockCall]]:
    """Each block's name and call. The caller puts its output in `outputs` before it takes the next.

    As in a real frame, an output is freed once nothing is left to read it.
    """
    yield BLOCKS[0].name, partial(model.stem, frame)
    for before, block in pairwise(BLOCKS):
        x = outputs[before.name] if before.name in SKIPPED else outputs.pop(before.name)
        yield block.name, partial(model.run_block, block, x, outputs.pop(block.skip) if block.skip else None)
    if with_classes:
        logits = outputs[BLOCKS[-1].name]
        yield "classes", lambda: FeatureMap(model.class_map(logits), logits.hw)


def _name_of(program: Program) -> str | None:
    """Name a program after its reader's file: `stem_reader.cpp` gives `stem`."""
    directive = LINE_DIRECTIVE.search(program.reader or "")
    return Path(directive["file"]).stem.removesuffix("_reader") if directive else None


def _captured(backend: Backend, call: BlockCall) -> Captured:
    custom_launches: list[NotedLaunch] = []
    forms = []

    def note_the_form() -> None:
        output = call()
        forms.append((output.tensor.spec, replace(output, tensor=None)))

    token = NOTED.set(custom_launches)
    try:
        capture = backend.capture(note_the_form)
    finally:
        NOTED.reset(token)
    assert capture
    return Captured(capture, custom_launches, *forms[0])
