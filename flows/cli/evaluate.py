"""`tt-sceneseg evaluate`: the IoU of float32 and of a preset, against labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flows.cli import frame
from flows.cli.exits import NOT_ALL_MEASURED
from flows.common import terminal
from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.harness.options import Options
from tt_sceneseg.host.labels import Labels, read_label
from tt_sceneseg.host.preprocess import decode, prepared
from tt_sceneseg.host.samples import files_of
from tt_sceneseg.reference.network import classes_in_float32
from tt_sceneseg.reference.weights import load_weights
from tt_sceneseg.runtime.evaluation import Evaluation
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Fault


class Labelled(NamedTuple):
    name: str
    pixels: np.ndarray
    label: np.ndarray


def evaluate(images: Path, labels: Path, options: Options, preset: str, output: Path) -> int:
    """Score every image that has a usable label, write the page, and return the exit status."""
    preset = frame.checked_preset(preset)
    output = files.writable(output)
    evaluation = Evaluation(Path(preset).name)
    pairs = _pairs(files_of(str(images), "images"), Labels(labels), evaluation)
    if not pairs:
        raise InputError("no image has a label")

    target = choose_target(options.backend, options.device)
    supplies = frame.with_weights(target, options)
    remarks = frame.introduce("evaluate", target, supplies, preset)
    weights = load_weights(supplies.get("weights").path)
    status = 0
    with frame.supervised(target, supplies, options) as supervisor:
        for number, (name, pixels, label) in enumerate(_readable(pairs, evaluation), 1):
            image = prepared(pixels, options.channel_order)
            classes = supervisor.call(frame.SEGMENT_A_FRAME, image.pixels, preset)
            if isinstance(classes, Fault):
                _leave_out(f"{name}: {classes.kind.value}: {classes}; no later image was tried", evaluation)
                status = NOT_ALL_MEASURED
                break
            evaluation.add(name, pixels, label, classes_in_float32(weights, image.pixels, image.channel_order), classes)
            terminal.show(f"[{number}/{len(pairs)}] {name}")

    if evaluation.scores:
        terminal.show_table(*evaluation.table())
        with files.replacing(output) as draft:
            draft.write_text(evaluation.page(remarks), encoding="utf-8", errors="backslashreplace")
        terminal.show(f"The worst frames: {output}")
    if evaluation.faults and not status:
        total = len(evaluation.scores) + len(evaluation.faults)
        raise InputError(f"{len(evaluation.faults)} of the {total} images could not be scored; they are named above")
    return status


def _pairs(images: list[Path], labels: Labels, evaluation: Evaluation) -> dict[Path, Path]:
    """Find each image's label."""
    pairs = {}
    for image in images:
        try:
            pairs[image] = labels.path_for(image, is_the_only_image=len(images) == 1)
        except InputError as error:
            _leave_out(str(error), evaluation)
    return pairs


def _readable(pairs: dict[Path, Path], evaluation: Evaluation) -> Iterator[Labelled]:
    for image, label in pairs.items():
        try:
            pixels = decode(image)
            yield Labelled(image.name, pixels, read_label(label, pixels.shape[:2]))
        except InputError as error:
            _leave_out(str(error), evaluation)


def _leave_out(reason: str, evaluation: Evaluation) -> None:
    terminal.complain(reason)
    evaluation.faults.append(reason)
