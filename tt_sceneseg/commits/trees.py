"""Runs `tt-sceneseg run` on a commit's files, in a process of its own.

Where the repository holds this package, the commit's own harness runs. Between the two harnesses go only the flags of
`run`, its Parquet files and its `answer`. Commits that write no answer are left to `old_releases`.
"""

import math
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tt_sceneseg.commits import old_releases
from tt_sceneseg.commits.answer import ANSWER_VARIABLE, Answer, Lack
from tt_sceneseg.commits.exports import MissingSubmodule, export, path_within
from tt_sceneseg.commits.repositories import PACKAGE_FILE
from tt_sceneseg.commits.scratch import Scratch, scratch_folder
from tt_sceneseg.commits.startup import Startup
from tt_sceneseg.harness.agenda import first_target, pinned
from tt_sceneseg.harness.options import ALONE, MEASURING, Options
from tt_sceneseg.results.store.schema import SCHEMA_FILE
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import HOOK_VARIABLES, Repository
from tt_sceneseg.system.guard import Guarded

COMMAND = [sys.executable, "-c", "from flows.cli import app; app()", "run"]
PASSED_ON = {*MEASURING, "results", "failed_in", "resume", "watcher", "devices"}
WORKING_TREE = "the working tree"
SHORT_HASH = 10
POLL_S = 0.5
STOPPING_S = 10  # from SIGTERM to SIGKILL

# Is called now and then during a run, with the new lines of its progress and with a function that raises CannotRun if
# wrong code has been loaded. Rows may be kept only if they were read before that function last returned.
Watch = Callable[[list[str], Callable[[], None]], None]


class CannotRun(InputError):
    """A commit refused the run, broke before its first row, or loaded code that is not its own."""

    def __init__(self, message: str, lacks: Sequence[Lack] = ()) -> None:
        super().__init__(message)
        self.lacks = lacks


class OutOfTime(Exception):
    """The deadline came while a commit was running."""


@dataclass(frozen=True)
class Tree:
    """The files of a commit, or those of the working tree."""

    commit: str | None  # None for the working tree
    folder: Path
    renamed: Mapping[str, str] = field(default_factory=dict, compare=False)  # its own names for chosen probe files

    def __str__(self) -> str:
        return self.commit[:SHORT_HASH] if self.commit else WORKING_TREE


class Trees:
    """Exports the commits of one repository, and runs them."""

    def __init__(self, options: Options, repository: Repository, scratch: Scratch, deadline: float = math.inf) -> None:
        target = first_target(options)
        self.options = pinned(options, target)
        self._default_grid = target.default_grid()  # for every commit, since an older one has another default
        self.repository = repository
        self.scratch = scratch.folder
        self._lock = scratch.lock
        self._deadline = deadline
        self._paths: dict[str | None, list[str]] = {}  # each tree's files

    def at(self, commit: str | None) -> Tree:
        """Give a commit's tree, exporting it the first time. None stands for the working tree."""
        tree = Tree(commit, self.scratch / commit if commit else self.repository.root)
        if commit not in self._paths:
            self._paths[commit] = self._export(tree)
        return tree

    def path_of(self, probe: str) -> Path:
        """Give a probe file's path from the top of the repository."""
        path = path_within(self.repository.root, Path(probe))
        if path is None:
            raise InputError(f"probe file {probe} is not in the repository {self.repository.root}")
        return path

    def inside(self, tree: Tree, probe: str) -> str:
        """Give what `--probe` takes for this tree's version of a probe."""
        if not probe.endswith(".py"):
            return probe
        return str(tree.folder / self.path_of(tree.renamed.get(probe, probe)))

    def run(self, tree: Tree, options: Options, steps: str = "all", watch: Watch | None = None) -> None:
        """Run the tree, which writes its rows to the results folder of `options`. `steps` is the value of ALONE."""
        if self.repository.tracks(PACKAGE_FILE) and not (tree.folder / PACKAGE_FILE).exists():
            raise CannotRun(f"{tree} cannot run: it has no {PACKAGE_FILE}")
        users_probes = {self.inside(tree, probe): probe for probe in options.probe}
        options = options.model_copy(update={"probe": list(users_probes)})
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        run = _Run(tree, folder, Startup(self.repository.root, tree.folder, self._paths[tree.commit], options, folder))
        tables_before = _versions(options.root)
        self._see_through(run, [*COMMAND, *_flags(options)], steps, watch)

        answer = run.answer()
        if answer.refused or _versions(options.root) == tables_before:
            cause = (answer.refused or run.last_line()).replace(str(tree.folder), str(self.repository.root))
            lacks = [Lack(what=lack.what, name=users_probes.get(lack.name, lack.name)) for lack in answer.lacks]
            raise CannotRun("; ".join([f"{tree} cannot run: {cause}", *run.startup.notes]), lacks)
        if not run.startup.was_started:
            raise CannotRun(f"{tree} cannot run: Python ignored our sitecustomize, so its code could not be checked")
        for note in run.startup.notes:
            warnings.warn(note, stacklevel=1)

    def _export(self, tree: Tree) -> list[str]:
        if tree.commit is None:
            tracked = self.repository.fields("ls-files", "-z", "--recurse-submodules")
            return [path for path in tracked if (tree.folder / path).exists()]
        try:
            return export(self.repository, tree.commit, tree.folder)
        except MissingSubmodule as error:
            shutil.rmtree(tree.folder)
            raise CannotRun(f"{tree} cannot run: {error}") from None

    def _see_through(self, run: "_Run", command: list[str], steps: str, watch: Watch | None) -> None:
        """Start the process, and wait until it ends, loads wrong code or is out of time."""
        process = Guarded(command, run.log, self._environment(run, steps), run.folder, (self._lock,), STOPPING_S)
        try:
            while True:
                has_ended = process.wait(POLL_S) is not None
                run.require_own_code()
                if watch:
                    watch(run.new_progress(), run.require_own_code)
                if has_ended:
                    return
                if time.monotonic() > self._deadline:
                    raise OutOfTime
        finally:
            process.stop()
            if watch:  # a run that is stopped saves its rows once more
                with suppress(CannotRun):
                    watch([], run.require_own_code)

    def _environment(self, run: "_Run", steps: str) -> dict[str, str]:
        tree = run.tree
        own_harness = [tree.folder] if (tree.folder / PACKAGE_FILE).exists() else []
        environment = self._default_grid | {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PREFECT_") and name not in HOOK_VARIABLES
        }
        environment |= run.startup.variables(own_harness)
        environment[ALONE] = steps
        environment[ANSWER_VARIABLE] = str(run.answer_file)
        environment["TMPDIR"] = str(run.folder)  # so that what a killed run leaves is deleted with the rest
        environment["PYTHONDONTWRITEBYTECODE"] = "" if tree.commit else "1"
        if old_releases.starts_prefect(tree.folder):
            home = str(self._private_home())
            environment |= {"TT_SCENESEG_HOME": home, "PREFECT_HOME": home}
        return environment

    def _private_home(self) -> Path:
        """Make a state folder with the user's weights and no Prefect database, so that the user's UI stays clean."""
        home = self.scratch / "home"
        if not home.exists():
            home.mkdir()
            if (files.home() / "weights").is_dir():
                (home / "weights").symlink_to(files.home() / "weights")
        return home


@contextmanager
def trees_of(options: Options, repository: Repository, deadline: float = math.inf) -> Iterator[Trees]:
    with scratch_folder() as scratch:
        yield Trees(options, repository, scratch, deadline)


class _Run:
    """The files by which one process of a tree tells us how it is doing."""

    def __init__(self, tree: Tree, folder: Path, startup: Startup) -> None:
        self.tree = tree
        self.folder = folder
        self.startup = startup
        self.log = folder / "output.log"
        self.answer_file = folder / "answer.json"
        self._tail = files.Tail(self.log)

    def require_own_code(self) -> None:
        refusals = self.startup.refusals
        if refusals:
            raise CannotRun(f"{self.tree} cannot run: {refusals[0]}")

    def new_progress(self) -> list[str]:
        lines = list(self._tail.lines())
        answer = Answer.read(self.answer_file)
        if answer is None:
            return old_releases.progress_in(lines)
        return [] if answer.refused else lines

    def answer(self) -> Answer:
        return Answer.read(self.answer_file) or old_releases.answer_in(self.log.read_text(errors="replace"))

    def last_line(self) -> str:
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2] or "it ended with no rows"


def _flags(options: Options) -> Iterator[str]:
    """Spell the options as flags.

    Defaults are left out, since an older commit may not know their flags. But with an earlier run, a flag that is left
    out could get that run's value, so all are given. `recall` has already put the user's own before that run's.
    """
    has_earlier_run = bool(options.failed_in or options.resume)
    for name, value in options.model_dump(include=PASSED_ON, exclude_defaults=not has_earlier_run).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            yield flag
        elif isinstance(value, list):
            yield from (f"{flag}={item}" for item in value)
        elif value is not None and value is not False and value != "":
            yield f"{flag}={value}"


def _versions(root: Path) -> dict[Path, int]:
    """Give the time at which each run's rows were last written."""
    return {path: path.stat().st_mtime_ns for path in root.glob("cases/*.parquet") if path.name != SCHEMA_FILE}
