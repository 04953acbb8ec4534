"""What is needed to explain a number later."""

import importlib.metadata
import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from tt_sceneseg.hardware.target import Target
from tt_sceneseg.hardware.ttnn_release import sfpi_version, version
from tt_sceneseg.system import files
from tt_sceneseg.system.git import GitError, Repository
from tt_sceneseg.worker.messages import Probe


def git_state(probe: Probe) -> dict[str, Any]:
    """The git columns of the checkout that tracks the probe, or else of what pip installed this package from."""
    source = files.PACKAGE / "__init__.py" if probe.module else Path(probe.spec)
    source = source.resolve()
    with suppress(GitError):
        repository = Repository.holding(source.parent)
        if repository.tracks(source) and (commit := repository.find("HEAD")):
            dirty = repository.is_dirty(source.parent)
            return {"git_commit": commit, "git_dirty": dirty, "git_branch": repository.branch()}
    commit = _installed_commit()
    return {"git_commit": commit, "git_dirty": False if commit else None}


def _installed_commit() -> str | None:
    """The commit, if pip installed this package from a git URL."""
    if not version("tt-sceneseg"):
        return None
    origin = importlib.metadata.distribution("tt-sceneseg").read_text("direct_url.json")
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")


def package_hash() -> str:
    """A hash of all the code of this package."""
    return files.sha256(*sorted(path for path in files.PACKAGE.rglob("*") if path.suffix in (".py", ".cpp", ".h")))


def describe(target: Target) -> dict[str, Any]:
    """The result columns for the host, the software and the board."""
    facts = {"host": socket.gethostname(), "package_version": version("tt-sceneseg"), "torch_version": version("torch")}
    if target.on_device:
        facts |= {"ttnn_version": version("ttnn"), "sfpi_version": sfpi_version()}
    return facts | target.identity()
