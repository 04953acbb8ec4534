"""A commit's files in a folder of ours, and `tt-sceneseg run` on them in a process of its own.

Where the repository holds this package, the commit's own harness runs. So all that we rely on is what every release
keeps: the flags of `run`, and its Parquet.
"""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg.harness.agenda import first_target, pinned
from tt_sceneseg.harness.options import ALONE, MEASURING, Options
from tt_sceneseg.results.store.schema import SCHEMA_FILE
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import GitError, Repository
from tt_sceneseg.system.guard import Guarded

PACKAGE = Path("tt_sceneseg", "__init__.py")
RUN = [sys.executable, "-c", "from flows.cli import app; app()", "run"]
PASSED_ON = {*MEASURING, "results", "failed_in", "resume", "watcher", "devices"}
STOPPING_S = 10


class CannotRun(InputError):
    """A commit refused the run, or broke before its first row."""


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Tree:
    commit: str | None  # None for the working tree
    folder: Path

    def __str__(self) -> str:
        return self.commit[:10] if self.commit else "the working tree"


def repository_of(options: Options) -> Repository:
    """The one that holds the probe files, or this package's checkout for the built-in probes."""
    paths = [Path(each).expanduser().resolve() for each in options.probe if each.endswith(".py")]
    found = {Repository.holding(next(folder for folder in path.parents if folder.is_dir())) for path in paths}
    if len(paths) < len(options.probe) or not paths:
        found.add(_checkout())
    if len(found) > 1:
        raise InputError(f"the probes are in several repositories: {', '.join(sorted(str(r.root) for r in found))}")
    return found.pop()


def _checkout() -> Repository:
    """The one that we are in goes before the one that we were installed from."""
    for folder in (Path.cwd(), files.PACKAGE):
        try:
            repository = Repository.holding(folder)
        except GitError:
            continue
        if repository.tracks(PACKAGE):
            return repository
    raise InputError(f"the built-in probes need a checkout of tt-sceneseg, and {Path.cwd()} is no git repository of it")


class Trees:
    def __init__(self, options: Options, repository: Repository, scratch: Path, deadline: float = math.inf) -> None:
        self.options, self.repository, self.scratch = pinned(options, first_target(options)), repository, scratch
        self._deadline = deadline
        # A commit that cannot run without Prefect gets a server of its own, so that the user's UI stays clean.
        (scratch / "home").mkdir()
        (scratch / "home" / "weights").symlink_to(files.home() / "weights")

    def at(self, commit: str | None) -> Tree:
        folder = self.scratch / commit if commit else self.repository.root
        if commit and not folder.exists():
            self.repository.export(commit, folder)
        return Tree(commit, folder)

    def inside(self, tree: Tree, probe: str) -> str:
        return str(self._moved(tree, Path(probe))) if probe.endswith(".py") else probe

    def run(
        self, tree: Tree, options: Options, steps: str = "all", watch: Callable[[list[str]], None] = lambda lines: None
    ) -> None:
        """`watch` is called now and then, with the new lines of its output."""
        if self.repository.tracks(PACKAGE) and not (tree.folder / PACKAGE).exists():
            raise CannotRun(f"{tree} cannot run: it has no {PACKAGE}")
        options = options.model_copy(update={"probe": [self.inside(tree, each) for each in options.probe]})
        log = Path(tempfile.mkdtemp(dir=self.scratch), "output.log")
        before = _versions(options.root)
        process = Guarded([*RUN, *_flags(options)], log, self._environment(tree, steps), log.parent, (), STOPPING_S)
        output, status = files.Tail(log), None
        try:
            while status is None:
                status = process.wait(0.5)
                watch(list(output.lines()))
                if status is None and time.monotonic() > self._deadline:
                    raise OutOfTime
        finally:
            process.stop()
        if status == 2 or _versions(options.root) == before:
            cause = _cause(log.read_text(errors="replace")).replace(str(tree.folder), str(self.repository.root))
            raise CannotRun(f"{tree} cannot run: {cause}")

    def _moved(self, tree: Tree, path: Path) -> Path:
        return tree.folder / path.resolve().relative_to(self.repository.root)

    def _environment(self, tree: Tree, steps: str) -> dict[str, str]:
        """What Python would import from the repository, it imports from the tree."""
        root = self.repository.root
        ours = [path for path in _import_path() if path.is_relative_to(root) and self.repository.tracks(path)]
        path = [*[tree.folder] * (tree.folder / PACKAGE).exists(), *(self._moved(tree, each) for each in ours)]
        path += [each for each in _listed(os.environ.get("PYTHONPATH", "")) if each not in ours]
        return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | {
            ALONE: steps,
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "" if tree.commit else "1",
            "TT_SCENESEG_HOME": str(self.scratch / "home"),
            "PREFECT_HOME": str(self.scratch / "home"),
        }


@contextmanager
def trees_of(options: Options, repository: Repository, deadline: float = math.inf) -> Iterator[Trees]:
    with tempfile.TemporaryDirectory(prefix="tt-sceneseg-commits-") as scratch:
        yield Trees(options, repository, Path(scratch), deadline)


def _flags(options: Options) -> Iterator[str]:
    for name, value in options.model_dump(include=PASSED_ON, exclude_defaults=True).items():
        flag = f"--{name.replace('_', '-')}"
        yield from (flag if each is True else f"{flag}={each}" for each in (value if type(value) is list else [value]))


def _versions(root: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in root.glob("cases/*.parquet") if path.name != SCHEMA_FILE}


def _cause(output: str) -> str:
    found = re.findall(r"^error: (.*)|(No such option:? \S+)", output, re.MULTILINE)
    return "".join(found[-1]) if found else output.strip().rpartition("\n")[2] or "it ended with no rows"


def _listed(folders: str) -> list[Path]:
    return [Path(folder).resolve() for folder in folders.split(os.pathsep) if folder]


def _import_path() -> list[Path]:
    """That of a new process: ours also has the working directory, or whatever Prefect has added."""
    code = "import json, sys; print(json.dumps(sys.path[1:]))"
    return _listed(os.pathsep.join(json.loads(subprocess.check_output([sys.executable, "-c", code]))))
