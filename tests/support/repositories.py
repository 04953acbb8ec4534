"""Git repositories of a user's, with a probe whose kernel a commit can make wrong or slow."""

import ast
import subprocess
import uuid
from datetime import datetime, timezone
from pathlib import Path

from support.probe_files import probe_file

from tt_sceneseg.commits.answer import Lack
from tt_sceneseg.commits.trees import CannotRun
from tt_sceneseg.results.store import tables

PROBE = """
import kernels

class Mine(Double):
    expensive = True

    @variant()
    def kernel(self, backend):
        return kernels.double
"""
RIGHT = "import torch\n\ndef double(x):\n    return x + x\n"
WRONG = RIGHT.replace("x + x", "x + x + 1")
BROKEN = "import nowhere\n"
GIT_SETTINGS = (
    "user.name=test",
    "user.email=test@example.invalid",
    "commit.gpgsign=false",
    "protocol.file.allow=always",
)


def slowed(products):
    """Give a kernel whose time is that of so many matrix products."""
    busy = RIGHT.replace("    return", f"    for _ in range({products}):\n        m @ m\n    return")
    return busy + "m = torch.ones(160, 160)\n"


def git(folder, *words):
    settings = [word for setting in GIT_SETTINGS for word in ("-c", setting)]
    command = ["git", "-C", folder, *settings, *words]
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT).strip()


def commit(folder, kernel=None, title="a change"):
    """Commit all that is in the folder, with this text as `kernels.py`, and return the hash."""
    if kernel is not None:
        (folder / "kernels.py").write_text(kernel)
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", title)
    return git(folder, "rev-parse", "HEAD")


def repository(folder, kernel=RIGHT):
    """Make a repository with one commit, and return its probe file."""
    probe = probe_file(folder / "mine.py", PROBE)
    git(folder, "init", "-b", "main")
    commit(folder, kernel, "the first")
    return probe


def add_submodule(folder, other):
    git(folder, "submodule", "add", str(other), other.name)
    git(folder, "submodule", "update", "--init", "--recursive")
    return commit(folder, title=f"add {other.name}")


def snapshot(folder):
    """Read all that must stay as it is: every file of the tree, and of .git but its objects."""
    paths = (path for path in folder.rglob("*") if path.is_file() and "objects" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def scripted_run(trees, tree, options, steps):
    """Stand in for `Trees.run`, so that a test of the search starts no process.

    A probe file holds a dictionary from each case to the columns in which its row differs from one that passed.
    """
    rows = []
    for probe in options.probe:
        file = Path(trees.inside(tree, probe))
        if not file.exists():
            raise CannotRun(f"{tree} has no {probe}", [Lack(what="probe", name=probe)])
        try:
            cases = ast.literal_eval(file.read_text())
        except SyntaxError:
            raise CannotRun(f"{tree} cannot run") from None
        passed = {
            "probe": file.stem,
            "variant": "kernel",
            "status": "passed",
            "backend": "sim",
            "time_unit": "sim_clocks",
        }
        rows += [passed | {"case": case} | columns for case, columns in cases.items()]
    for level in ("case", "variant"):
        wanted = getattr(options, level)
        for name in set(wanted) - {row[level] for row in rows}:
            raise CannotRun(f"{tree} has no {name}", [Lack(what=level, name=name)])
        rows = [row for row in rows if row[level] in wanted or not wanted]
    store_run(options.root, rows)


def store_run(results, rows):
    """Save rows as a run of their own, and return its id."""
    run = {"run_id": f"20260101T000000Z-{uuid.uuid4().hex[:6]}", "started_at": datetime.now(timezone.utc)}
    tables.save(results, "cases", run["run_id"], [run | row for row in rows])
    return run["run_id"]
