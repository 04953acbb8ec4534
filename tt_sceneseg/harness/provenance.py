"""What is needed to explain a number later."""

import importlib.metadata
import json
import re
import socket
import subprocess
from pathlib import Path
from typing import Any

from tt_sceneseg import files
from tt_sceneseg.target import Target, sfpi_folder


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _output(*command: str | Path) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def sfpi_version() -> str | None:
    folder = sfpi_folder()
    banner = folder and _output(folder / "compiler" / "bin" / "riscv-tt-elf-g++", "--version")
    found = re.search(r"sfpi[:\-]([\d.]+\d)", banner or "")
    return found[1] if found else None


def git_state(source: Path) -> dict[str, Any]:
    """The commit of the checkout that tracks `source`, or the one that pip installed this package from."""
    git = ("git", "--no-optional-locks", "-C", str(source.parent))
    if _output(*git, "ls-files", "--error-unmatch", source.name):
        return {
            "git_commit": _output(*git, "rev-parse", "HEAD"),
            "git_dirty": bool(_output(*git, "status", "--porcelain")),
        }
    origin = version("tt-sceneseg") and importlib.metadata.distribution("tt-sceneseg").read_text("direct_url.json")
    commit = json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    return {"git_commit": commit, "git_dirty": False if commit else None}


def package_hash() -> str:
    package = Path(files.__file__).parent
    return files.sha256(*sorted(path for path in package.rglob("*") if path.suffix in (".py", ".cpp", ".h")))


def describe(target: Target) -> dict[str, Any]:
    facts = {"host": socket.gethostname(), "package_version": version("tt-sceneseg"), "torch_version": version("torch")}
    if target.on_device:
        facts |= {"ttnn_version": version("ttnn"), "sfpi_version": sfpi_version()}
    return facts | target.identity()
