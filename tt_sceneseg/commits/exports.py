"""Writes a commit's files to a folder, with those of its submodules."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import Repository

SUBMODULE_MODE = "160000"
SYMLINK_MODE = "120000"
# Any of these in the user's configuration would make git leave files out, or write to the repository.
SETTINGS_OFF = ("core.sparseCheckout", "core.splitIndex", "core.fsmonitor", "submodule.recurse")


class MissingSubmodule(InputError):
    """A submodule's recorded commit is neither here nor on its remote."""


class Entry(NamedTuple):
    """A file, a link or a submodule of a commit."""

    mode: str
    object_id: str
    path: str


def export(repository: Repository, commit: str, folder: Path) -> list[str]:
    """Write the commit's files to a new folder, and return their paths within it."""
    entries = list(_export_with_submodules(repository, commit, folder, repository.root))
    for entry in entries:
        if entry.mode == SYMLINK_MODE:
            _redirect_link(entry.path, folder, repository.root)
    return [entry.path for entry in entries]


def _export_with_submodules(repository: Repository, commit: str, folder: Path, checkout: Path) -> Iterator[Entry]:
    """Write one repository's files, then those of each submodule. `checkout` is its place in the working tree."""
    _write_files(repository, commit, folder)
    for entry in _entries(repository, commit):
        if entry.mode != SUBMODULE_MODE:
            yield entry
            continue
        submodule = _submodule_with(entry, repository, folder, checkout)
        for inner in _export_with_submodules(submodule, entry.object_id, folder / entry.path, checkout / entry.path):
            yield inner._replace(path=f"{entry.path}/{inner.path}")


def _write_files(repository: Repository, commit: str, folder: Path) -> None:
    """Check the commit out through an index of its own. A worktree would leave an entry in .git if we died."""
    folder.mkdir(parents=True, exist_ok=True)
    index = folder.with_name(f"{folder.name}.{commit}.index")
    settings = [word for name in SETTINGS_OFF for word in ("-c", f"{name}=false")]
    repository.git(*settings, f"--work-tree={folder}", "read-tree", "--reset", "-u", commit, GIT_INDEX_FILE=str(index))
    index.unlink(missing_ok=True)


def _entries(repository: Repository, commit: str) -> Iterator[Entry]:
    for line in repository.fields("ls-tree", "-r", "-z", "--full-tree", commit):
        description, _, path = line.partition("\t")
        mode, _kind, object_id = description.split()
        yield Entry(mode, object_id, path)


def _submodule_with(entry: Entry, parent: Repository, folder: Path, checkout: Path) -> Repository:
    """Find a clone of the submodule that has the recorded commit, fetching that commit if need be."""
    git_folders = _git_folders(entry.path, parent, folder, checkout)
    clones = [Repository(folder / entry.path, git_folder) for git_folder in git_folders]
    for clone in clones:
        if clone.fetch_commit(entry.object_id):
            return clone
    if clones:
        cause = f"its commit {entry.object_id[:10]} is neither here nor on its remote"
    else:
        cause = "it has not been cloned; run `git submodule update --init --recursive` at a commit that has it"
    raise MissingSubmodule(f"submodule {checkout / entry.path} is missing: {cause}")


def _git_folders(path: str, parent: Repository, folder: Path, checkout: Path) -> list[Path]:
    """List where git may keep a submodule's objects. They outlast its checkout, under its name in `.gitmodules`."""
    candidates = [parent.answer("rev-parse", "--resolve-git-dir", str(checkout / path / ".git"))]
    for name in _submodule_names(path, parent, folder):
        for question in ("--git-dir", "--git-common-dir"):  # which differ in a linked worktree
            candidates.append(f"{parent.git('rev-parse', question)}/modules/{name}")
    git_folders = [(parent.root / candidate).resolve() for candidate in candidates if candidate]
    return [git_folder for git_folder in dict.fromkeys(git_folders) if git_folder.is_dir()]


def _submodule_names(path: str, parent: Repository, folder: Path) -> Iterator[str]:
    settings = parent.answer("config", "-z", "--file", str(folder / ".gitmodules"), "--get-regexp", r"\.path$") or ""
    for setting in settings.split("\0"):
        key, _, value = setting.partition("\n")
        if value == path:
            yield key.removeprefix("submodule.").removesuffix(".path")


def _redirect_link(path: str, folder: Path, root: Path) -> None:
    """Make a link lead to the commit's own file, or else to where it would lead from the working tree."""
    link = folder / path
    if not link.is_symlink():  # core.symlinks is off
        return
    target = Path(os.path.normpath((root / path).parent / link.readlink()))
    within = path_within(root, target)
    if within is not None and os.path.lexists(folder / within):
        target = folder / within
    link.unlink()
    link.symlink_to(target)


def path_within(root: Path, path: Path) -> Path | None:
    """Give a path from the top of the working tree, or None if it is outside.

    Links are followed only until the working tree is reached. Those inside it may differ from commit to commit.
    """
    for start in (*reversed(path.parents), path):
        real = Path(os.path.realpath(start))
        if real.is_relative_to(root):
            return real.relative_to(root) / path.relative_to(start)
    return None
