"""Counts and times the frame's custom launches, and keeps what it learns of each for later runs."""

import gzip
import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.cost.work import Estimate, Work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.inspection.counting import record_of
from tt_sceneseg.program.memory import grid_of
from tt_sceneseg.program.program import NotedLaunch, Program
from tt_sceneseg.system import files

MOST_RUN_WHOLE = 40  # cores
INNER_GROUPS = 5
NO_LOAD_MACROS = "TT_METAL_DISABLE_SFPLOADMACRO"  # a simulator sets this, and ttnn then builds other vector code
METHOD = ("program", "cost")  # the folders whose code decides what is learnt of a launch
CODE_SUFFIXES = (".py", ".h", ".s")


class Learnt(NamedTuple):
    """What a launch does, and its timeline as the content of a file for Perfetto."""

    work: Work
    trace: dict[str, Any]


def learnt_of(launch: NotedLaunch, device: Any) -> Learnt:
    """Run a launch on zeros, unless the same one has been run before with the same code on the same grid."""
    forms = {name: _form_of(spec) for name, spec in launch.specs.items()}
    conditions = (grid_of(device), os.environ.get(NO_LOAD_MACROS), _hash_of_the_method())
    identity = repr((launch.program, launch.arguments, forms, conditions))
    path = files.home() / "launches" / f"{hashlib.sha256(identity.encode()).hexdigest()}.json.gz"
    if path.exists():
        counts, estimate, trace = json.loads(gzip.decompress(path.read_bytes()))
        return Learnt(Work(**counts | {"modelled": Estimate(*estimate)}), trace)

    account = _account_of(launch, device)
    learnt = Learnt(account.work, account.trace())
    content = json.dumps([asdict(learnt.work), learnt.work.modelled, learnt.trace])
    with (
        suppress(OSError),
        files.replacing(path) as draft,
    ):  # a home that cannot be written only makes the next run slow
        draft.write_bytes(gzip.compress(content.encode()))
    return learnt


def zeros(device: Any, spec: Any) -> Tensor:
    import ttnn

    return ttnn.from_torch(torch.zeros(tuple(spec.shape)), spec=spec, device=device)


def _form_of(spec: Any) -> str:
    """Describe a tensor's form. ttnn's own `repr` of it is only its address in this process."""
    return repr((spec.shape, spec.dtype, spec.layout, spec.tile, spec.memory_config))


def _account_of(noted: NotedLaunch, device: Any) -> Account:
    tensors = {name: zeros(device, spec) for name, spec in noted.specs.items()}
    grid_width, _grid_height = grid_of(device)
    stands_for = _chosen_cores(noted.program, grid_width)
    launch = noted.again(tensors, only=list(stands_for))
    record = record_of(launch, passes_waits=len(stands_for) < noted.program.cores)
    row_by_row = sorted(record.cores, key=lambda core: (core.y, core.x))
    return Account(record, stands_for=dict(zip(row_by_row, stands_for.values(), strict=True)))


def _chosen_cores(program: Program, grid_width: int) -> dict[int, int]:
    """Choose the cores to run, by their indices, and say for how many each stands.

    The first core and the rest of the top row often read for others, and the last often has a remainder. So each of
    those is a group. The other cores are cut into a few more, and each group's middle stands for it.
    """
    if program.cores <= MOST_RUN_WHOLE:
        return dict.fromkeys(range(program.cores), 1)
    width = program.columns or grid_width
    last = program.cores - 1
    groups: list[Any] = [[0], range(1, width), *np.array_split(range(width, last), INNER_GROUPS), [last]]
    return {int(group[len(group) // 2]): len(group) for group in groups if len(group)}


@cache
def _hash_of_the_method() -> str:
    code = (path for folder in METHOD for path in (files.PACKAGE / folder).rglob("*") if path.suffix in CODE_SUFFIXES)
    return f"{files.sha256(Path(__file__), *sorted(code))} with ttnn {version('ttnn')}"
