"""Which board a case runs on. History is kept by board, so a case keeps the one that it was first given."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tt_sceneseg.system import files
from tt_sceneseg.worker.messages import Job


def dealt(jobs: Sequence[Job], boards: Collection[str], known: Mapping[str, str]) -> dict[str, str]:
    """The board of each job, by its name. A job that has no known board gets the one with the fewest of its probe.

    Each probe is spread evenly on its own, so that another probe moves none of its cases.
    """
    homes = {name: board for name, board in known.items() if board in boards}
    loads = Counter((job.probe.name, homes[str(job)]) for job in jobs if str(job) in homes)
    for job in jobs:
        if str(job) not in homes:
            probe = job.probe.name
            board = min(ranked(probe, boards), key=lambda board: loads[probe, board])
            homes[str(job)] = board
            loads[probe, board] += 1
    return homes


def ranked(name: str, boards: Collection[str]) -> list[str]:
    """The boards in an order that depends on the name, and that a missing board does not otherwise change."""
    return sorted(boards, key=lambda board: hashlib.sha256(f"{name} {board}".encode()).digest())


def remembered(root: Path, jobs: Sequence[Job], boards: Collection[str]) -> dict[str, str]:
    """Deal the jobs as on earlier nights, and keep the result in the results folder. Each set of boards has a file."""
    name = hashlib.sha256(json.dumps(sorted(boards)).encode()).hexdigest()[:12]
    path = root / "boards" / f"{name}.json"
    known: dict[str, str] = {}
    with FileLock(root / ".lock"):
        with suppress(OSError, ValueError, TypeError):
            known = dict(json.loads(path.read_bytes()))
        homes = dealt(jobs, boards, known)
        with files.replacing(path) as draft:
            draft.write_text(json.dumps(homes, indent=1))
    return homes
