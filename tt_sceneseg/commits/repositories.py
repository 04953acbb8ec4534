"""Decides which git repository the user's refs are meant in."""

import re
from pathlib import Path

from tt_sceneseg.harness.options import Options
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.system.git import GitError, Repository

PACKAGE_FILE = Path("tt_sceneseg", "__init__.py")
HASH = re.compile(r"[0-9a-f]{7,64}")


def repository_of(options: Options, *refs: str) -> Repository:
    """Find the repository that holds the probe files, or this package's checkout for the built-in probes.

    A probe in a submodule is held by several. Then the one that we are in goes first, and otherwise the outermost. One
    that lacks the `refs` gives way to one that has them, since a night records the commit of the submodule.
    """
    holders = [_holders(probe) for probe in options.probe if probe.endswith(".py")]
    if len(holders) < len(options.probe) or not holders:
        holders.append([_checkout()])
    common = [repository for repository in holders[0] if all(repository in others for others in holders)]
    if not common:
        roots = sorted({str(innermost.root) for innermost, *_ in holders})
        raise InputError(f"the probes are in several repositories: {', '.join(roots)}")
    around_us = [repository for repository in common if Path.cwd().is_relative_to(repository.root)]
    preferred = [*around_us, *reversed(common)]
    if options.ref and HASH.fullmatch(options.ref):  # any other ref may be one that only the remote has
        refs = (*refs, options.ref)
    return next((repository for repository in preferred if all(map(repository.find, refs))), preferred[0])


def _holders(probe: str) -> list[Repository]:
    """List the repositories that a file is in, the innermost first. The file need not exist in the working tree."""
    path = Path(probe).expanduser().resolve()
    repository: Repository | None = Repository.holding(next(folder for folder in path.parents if folder.is_dir()))
    holders = []
    while repository:
        holders.append(repository)
        repository = repository.superproject()
    return holders


def _checkout() -> Repository:
    """Find a checkout of this package. The one that we are in goes before the one that we were installed from."""
    for folder in (Path.cwd(), files.PACKAGE):
        try:
            repository = Repository.holding(folder)
        except GitError:
            continue
        if repository.tracks(PACKAGE_FILE):
            return repository
    raise InputError(f"the built-in probes need a checkout of tt-sceneseg, and {Path.cwd()} is no git repository of it")
