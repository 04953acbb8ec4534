"""Sends each import that would reach the working tree, or a copy of it, to the commit's files."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from .copies import Copies
from .launches import check_launches
from .places import NOTED, Places, is_tracked, is_under, real


class Redirector:
    """The first finder of `sys.meta_path`. It asks the others, and corrects their answer."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._copies = Copies(places)
        self._folders: dict[str, str] = {}  # where each folder of an import path is in the commit

    def go_first(self) -> None:
        sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if finder is not self)]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        self.redirect_import_path()  # which the probe may have added to since the last import
        folders = None if path is None else [self._redirected(folder) for folder in path]
        spec = self._ask_the_others(name, folders, target)
        if spec is None:
            self.note_if_untracked(name, sys.path if folders is None else folders)
            return None
        if name == "ttnn":
            check_launches(spec, self._places)
        return self.corrected(spec)

    def redirect_import_path(self) -> None:
        sys.path[:] = [self._redirected(folder) for folder in sys.path]

    def corrected(self, spec: ModuleSpec) -> ModuleSpec:
        """Give the spec of the commit's own file, if `spec` names another version of it."""
        if not (spec.has_location and spec.origin):
            return spec
        own = self._own_file(spec.name, Path(spec.origin))
        if own is None:
            return spec
        return spec_from_file_location(spec.name, own) or spec

    def note_if_untracked(self, name: str, folders: Sequence[str]) -> None:
        """Point out a module that cannot be imported because it was never committed."""
        places = self._places
        stem = name.rpartition(".")[2]
        for folder in folders:
            if not (places.is_export and isinstance(folder, str) and is_under(Path(folder), [places.tree])):
                continue
            beside = places.working_tree / Path(folder).relative_to(places.tree)
            for file in (beside / f"{stem}.py", *beside.glob(f"{stem}/*.py"), *beside.glob(f"{stem}.*so")):
                if file.is_file() and not is_tracked(file):
                    places.record(NOTED, f"{file} is not tracked by git, so no commit can import it")
                    return

    def _ask_the_others(self, name: str, path: Sequence[str] | None, target: ModuleType | None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    return spec
        return None

    def _redirected(self, folder: str) -> str:
        if not (self._places.is_export and isinstance(folder, str) and folder):
            return folder
        if folder not in self._folders:
            self._folders[folder] = str(self._places.counterpart(Path(folder)) or folder)
        return self._folders[folder]

    def _own_file(self, name: str, origin: Path) -> Path | None:
        """Find the commit's file that is to be loaded in place of `origin`. None means that `origin` is right."""
        places = self._places
        file = real(origin)
        if places.in_working_tree(file):
            return self._from_the_commit(name, origin) if places.is_export else None
        if places.is_exempt(file) or name.partition(".")[0] in sys.stdlib_module_names:
            return None
        if places.is_export and is_under(origin, [places.tree]):
            return None
        return self._copies.original(name, file)

    def _from_the_commit(self, name: str, origin: Path) -> Path:
        own = self._places.counterpart(origin)
        if own:
            return own
        moved = self._copies.installable(name)  # as when a package has since been put under src/
        if len(moved) == 1 and is_tracked(real(origin)):
            return moved[0]
        self._places.refuse(f"it imports {real(origin)} from the working tree, and the commit has no such file")
