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
    """Of the checkout that tracks the probe, or else the commit that pip installed this package from."""
    source = Path(files.PACKAGE / "__init__.py" if probe.module else probe.spec).resolve()
    with suppress(GitError):
        repository = Repository.holding(source.parent)
        if repository.tracks(source) and (commit := repository.find("HEAD")):
            dirty = repository.is_dirty(source.parent)
            return {"git_commit": commit, "git_dirty": dirty, "git_branch": repository.branch()}
    origin = version("tt-sceneseg") and importlib.metadata.distribution("tt-sceneseg").read_text("direct_url.json")
    commit = json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    return {"git_commit": commit, "git_dirty": False if commit else None}


def package_hash() -> str:
    package = files.PACKAGE
    return files.sha256(*sorted(path for path in package.rglob("*") if path.suffix in (".py", ".cpp", ".h")))


def describe(target: Target) -> dict[str, Any]:
    facts = {"host": socket.gethostname(), "package_version": version("tt-sceneseg"), "torch_version": version("torch")}
    if target.on_device:
        facts |= {"ttnn_version": version("ttnn"), "sfpi_version": sfpi_version()}
    return facts | target.identity()
