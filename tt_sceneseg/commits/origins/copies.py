"""Recognises a module outside the working tree as a copy of one of the repository's.

`pip install .` leaves such a copy, and so does a second clone on the import path. It would be the same on both sides of
a comparison. A library that only has the name of one of the repository's files is no copy.
"""

import json
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

from .places import Places, git, is_under, real

PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")


class Copies:
    """Finds the commit's own file for a module that is a copy."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._built_here: dict[Path, set[str]] = {}  # the files installed from this repository, by site folder

    def original(self, name: str, file: Path) -> Path | None:
        """Give the commit's file that `file` is a copy of, or None for a library. What is in doubt is refused."""
        candidates = self._candidates(name)
        installable = self.installable(name)
        site = import_root(name, file)
        within_site = str(file.relative_to(site))
        if within_site not in self._files_built_here(site):
            if not candidates or file in map(real, candidates):
                return None
            if _is_installed(site, within_site) and not installable:
                return None
            if not any(self._has_our_bytes(file, candidate) for candidate in candidates):
                if installable and file.stat().st_size and not _is_installed(site, within_site):
                    self._places.refuse(f"it imports {name} from {file}, which may be a changed copy of its own {name}")
                return None
        originals = installable or candidates
        if len(originals) != 1:
            self._places.refuse(f"it imports {file}, a copy made from the repository; `pip install -e` makes none")
        return originals[0]

    def installable(self, name: str) -> list[Path]:
        """List the commit's files that an install would give this name."""
        return [file for file in self._candidates(name) if self._is_project_root(import_root(name, file))]

    def _candidates(self, name: str) -> list[Path]:
        return [self._places.tree / path for path in self._places.modules.get(name, [])]

    def _is_project_root(self, folder: Path) -> bool:
        if folder == self._places.tree or folder.name == "src":
            return True
        return any((folder / name).exists() for name in PROJECT_FILES)

    def _files_built_here(self, site: Path) -> set[str]:
        if site not in self._built_here:
            records = [_record(metadata) for metadata in site.glob("*.dist-info") if self._was_built_here(metadata)]
            # An editable install holds no code of the repository's, only a .pth file and what that starts.
            copies = [record for record in records if not any(path.endswith(".pth") for path in record)]
            self._built_here[site] = {path for record in copies for path in record}
        return self._built_here[site]

    def _was_built_here(self, metadata: Path) -> bool:
        """Say whether a distribution has the name of one of the commit's, or was installed from the working tree."""
        if normalised(metadata.name.partition("-")[0]) in self._places.projects:
            return True
        origin = metadata / "direct_url.json"
        if not origin.is_file():
            return False
        url = urlparse(json.loads(origin.read_bytes()).get("url", ""))
        source = real(unquote(url.path))
        return url.scheme == "file" and source.is_dir() and is_under(source, [self._places.working_tree])

    def _has_our_bytes(self, file: Path, candidate: Path) -> bool:
        """Say whether the module, or a file of its package, is as the repository has it now or once had it."""
        in_working_tree = self._places.working_tree / candidate.relative_to(self._places.tree)
        repository = next(folder for folder in in_working_tree.parents if folder.is_dir())
        copies = {file: in_working_tree}
        if file.name == "__init__.py":
            copies = {
                file.with_name(ours.name): in_working_tree.with_name(ours.name)
                for ours in candidate.parent.glob("*.py")
            }
        for copy, ours in copies.items():
            if not (copy.is_file() and copy.stat().st_size):  # an empty file could be anybody's
                continue
            # git reads the working tree's file for us, since the audit hook would refuse that to this process.
            blob = git(repository, "hash-object", "--", str(copy))
            if blob and git(repository, "cat-file", "-e", blob) is not None:
                return True
            if blob and blob == git(repository, "hash-object", "--", str(ours)):
                return True
        return False


def import_root(name: str, file: Path) -> Path:
    """Give the folder from which `file` is imported as `name`."""
    depth = name.count(".")
    if file.name.startswith("__init__."):
        depth += 1
    return file.parents[min(depth, len(file.parents) - 1)]


def normalised(project: str) -> str:
    return re.sub(r"[-_.]+", "_", project).lower()


def _record(metadata: Path) -> list[str]:
    """List the files that a distribution has installed."""
    record = metadata / "RECORD"
    lines = record.read_text(errors="replace").splitlines() if record.is_file() else []
    return [line.partition(",")[0] for line in lines]


@cache
def _installed_files(site: Path) -> set[str]:
    return {path for metadata in site.glob("*.dist-info") for path in _record(metadata)}


def _is_installed(site: Path, path: str) -> bool:
    """Say whether a package manager put a file there. Those of a Linux distribution keep no record beside it."""
    return site.name == "dist-packages" or path in _installed_files(site)
