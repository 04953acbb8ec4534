"""`tt-sceneseg segment`: a stream of frames as in `Segmenter`, but with the device in a worker that can be killed."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from flows.cli import frame as frames
from flows.cli.exits import NOT_ALL_MEASURED
from flows.common import terminal
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.host.masks import Masks
from tt_sceneseg.runtime.frame_trace import Pending
from tt_sceneseg.runtime.streaming import Streamer
from tt_sceneseg.worker.messages import Fault

RECORD_THE_NETWORK = "tt_sceneseg.runtime.segmenting:record"


class DeviceFailed(Exception):
    """The worker gave a fault in place of an answer."""


def segment(source: Path, output: Path, options: Options, preset: str) -> int:
    """Write a class map and an overlay for each frame, and return the exit status."""
    preset = frames.checked_preset(preset)
    with closing(Masks(source, output)) as masks:
        target = choose_target(options.backend, options.device)
        supplies = frames.with_weights(target, options)
        frames.introduce("segment", target, supplies, preset)
        # The supervisor ends first. That kills its worker, which ends the thread's wait.
        with ThreadPoolExecutor(1) as thread, frames.supervised(target, supplies, options) as supervisor:

            def start(pixels: np.ndarray) -> Pending:
                return thread.submit(_answer, supervisor, frames.SEGMENT_A_FRAME, pixels, preset).result

            try:
                _answer(supervisor, RECORD_THE_NETWORK, preset)
                _write_all(Streamer(start, options.channel_order), masks)
            except DeviceFailed as failure:
                terminal.complain(str(failure))
                return NOT_ALL_MEASURED
    return 0


def _answer(supervisor: Supervisor, function: str, *arguments: Any) -> Any:
    answer = supervisor.call(function, *arguments)
    if isinstance(answer, Fault):
        raise DeviceFailed(f"{answer.kind.value}: {answer}")
    return answer


def _write_all(streamer: Streamer, masks: Masks) -> None:
    unwritten: deque[tuple[str, np.ndarray]] = deque()

    def read() -> Iterator[np.ndarray]:
        for name, frame in masks.frames():
            unwritten.append((name, frame))
            yield frame

    started = time.perf_counter()
    count = 0
    try:
        for count, classes in enumerate(streamer.class_maps(read()), 1):
            with streamer.timing("writing"):
                path = masks.write(*unwritten.popleft(), classes)
            terminal.show(f"[{count}] {path}")
    except DeviceFailed as failure:
        name, _frame = unwritten[0]
        raise DeviceFailed(f"{name}: {failure}") from None
    finally:
        if count:
            _show_times(streamer.seconds, count, time.perf_counter() - started)


def _show_times(seconds_by_stage: Mapping[str, float], count: int, seconds: float) -> None:
    lines = [[stage, f"{1e3 * total / count:,.2f}"] for stage, total in seconds_by_stage.items()]
    terminal.show_table(["stage", "ms a frame"], lines)
    terminal.show(f"Frames: {count:,}, at {count / seconds:.3g} a second by the host's clock.")
