"""Turns `--backend` and `--device` into a target."""

import os
from pathlib import Path

from tt_sceneseg.hardware import card
from tt_sceneseg.hardware.target.base import Cpu, Target
from tt_sceneseg.hardware.target.silicon import Card
from tt_sceneseg.hardware.target.simulators import Ttsim, Wolfpine
from tt_sceneseg.hardware.target.with_ttnn import SIMULATOR
from tt_sceneseg.system.errors import InputError


def choose_target(backend: str = "auto", index: int = 0) -> Target:
    """Returns a target that is ready for a run, or raises InputError.

    With `auto`, one that is present but unusable is an error, and never a reason to go on to the next.
    """
    target = target_named(backend, index).located()
    target.require()
    return target


def target_named(backend: str = "auto", index: int = 0) -> Target:
    """Returns the target of a backend, without looking for its device or checking its set-up."""
    if backend == "auto":
        backend = _first_present_backend()
    if backend == "card":
        return Card(index)
    if backend == "cpu":
        return Cpu(index)
    if backend != "sim":
        raise InputError(f"the backend must be auto, card, sim or cpu, not {backend!r}")
    simulator = os.environ.get(SIMULATOR)
    if simulator and Path(simulator).is_dir():  # ttsim is a shared library, and wolfpine a folder.
        return Wolfpine(index)
    return Ttsim(index)


def _first_present_backend() -> str:
    if card.installed():
        return "card"
    if os.environ.get(SIMULATOR):
        return "sim"
    return "cpu"
