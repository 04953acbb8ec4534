"""Git repositories of a user's, with a probe whose kernel a commit can make wrong or slow."""

import subprocess

from support.probe_files import probe_file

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


def slowed(products):
    """A kernel whose time is that of so many matrix products."""
    return (
        RIGHT.replace("    return", f"    for _ in range({products}):\n        m @ m\n    return")
        + "m = torch.ones(160, 160)\n"
    )


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(
        ["git", "-C", folder, *identity, *words], text=True, stderr=subprocess.STDOUT
    ).strip()


def commit(folder, kernel=None, title="a change"):
    if kernel is not None:
        (folder / "kernels.py").write_text(kernel)
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", title)
    return git(folder, "rev-parse", "HEAD")


def repository(folder, kernel=RIGHT):
    """Returns the probe file."""
    probe = probe_file(folder / "mine.py", PROBE)
    git(folder, "init", "-b", "main")
    commit(folder, kernel, "the first")
    return probe


def snapshot(folder):
    """All that must stay as it is: every file of the tree, and of .git but its objects."""
    paths = (path for path in folder.rglob("*") if path.is_file() and "objects" not in path.parts)
    return {path: path.read_bytes() for path in paths}
