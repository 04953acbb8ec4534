"""Counts and times the frame's custom launches, and keeps what it learns of each for later runs."""

import gzip
import hashlib
import json
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import torch

from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.cost.work import Estimate, Work
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.inspection.counting import record_of
from tt_sceneseg.program.instrument.events import LaunchRecord
from tt_sceneseg.program.launches import intercepting
from tt_sceneseg.program.memory import grid_of
from tt_sceneseg.program.program import NotedLaunch
from tt_sceneseg.system import files

METHOD = ("program", "cost")  # the folders whose code decides what is learnt of a launch
CODE_SUFFIXES = (".py", ".h", ".s")


class Learnt(NamedTuple):
    """What a launch does, and its timeline as the content of a file for Perfetto."""

    work: Work
    trace: dict[str, Any]


def learnt_of(launch: NotedLaunch, device: Any) -> Learnt:
    """Run a launch on zeros, unless the same one has been run before with the same code on the same grid."""
    identity = repr((launch, grid_of(device), _hash_of_the_method()))
    path = files.home() / "launches" / f"{hashlib.sha256(identity.encode()).hexdigest()}.json.gz"
    if path.exists():
        counts, estimate, trace = json.loads(gzip.decompress(path.read_bytes()))
        return Learnt(Work(**counts | {"modelled": Estimate(*estimate)}), trace)

    account = Account(_recorded(launch, device))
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


def _recorded(noted: NotedLaunch, device: Any) -> LaunchRecord:
    records: list[LaunchRecord] = []
    tensors = {name: zeros(device, spec) for name, spec in noted.specs.items()}
    with intercepting(lambda launch: records.append(record_of(launch))):
        noted.program.launch(noted.arguments, **tensors)
    return records[0]


@cache
def _hash_of_the_method() -> str:
    code = (path for folder in METHOD for path in (files.PACKAGE / folder).rglob("*") if path.suffix in CODE_SUFFIXES)
    return f"{files.sha256(*sorted(code))} with ttnn {version('ttnn')}"
