"""Forgets the Python that probes have brought into this process, so that it is read again when it is next imported."""

import ast
import importlib
import inspect
import linecache
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from tt_sceneseg.system.files import PACKAGE
from tt_sceneseg.worker.watch.journal import CPP, is_editable

# The folders of this package that only probes lead to. The worker itself holds on to nothing of them.
RELOADABLE = ("selftest", "probes", "runtime", "tt", "ttaw", "graph")
# The modules whose caches may hold what was read from a probe's files.
WITH_CACHES = (f"{PACKAGE.name}.worker.", f"{PACKAGE.name}.program.")
RESTORED = ("os.environ", "sys.path")  # a probe may change these, since they are put back


class Modules:
    """Knows what the process was like before its first probe."""

    def __init__(self) -> None:
        self._first_modules = set(sys.modules)
        self._first_path = list(sys.path)
        self._first_folder = Path.cwd()
        self._first_environment = dict(os.environ)
        self._users_sources: dict[Path, bytes] = {}  # as they were when they were loaded

    def note(self, path: Path) -> None:
        """Take note of a file that is about to be read."""
        if path.suffix == ".py" and not path.is_relative_to(PACKAGE) and path not in self._users_sources:
            self._users_sources[path] = path.read_bytes()

    def forget(self, changed: Collection[Path]) -> bool:
        """Forget the user's modules, and our kernels' if one of ours has changed. Returns False if that is not enough.

        It is not enough if a module that must stay has changed, or has been patched by the user's code.
        """
        is_ours_changed = any(path.suffix == ".py" and path.is_relative_to(PACKAGE) for path in changed)
        later_modules = set(sys.modules) - self._first_modules
        names = {name for name in later_modules if self._is_users(name) or (is_ours_changed and _is_reloadable(name))}
        if any(_patches_others(source, names) for source in self._users_sources.values()):
            return False
        if _has_changed(set(sys.modules) - names, changed):
            return False

        for name in names:
            _unload(name)
        self._users_sources.clear()
        self._restore()
        return True

    def _is_users(self, name: str) -> bool:
        """Say whether a module is plain Python of the user's. A library that was built from source is not."""
        package = name.partition(".")[0]
        if package in self._first_modules:
            return False
        file = _file_of(name)
        if file:
            return file.endswith(".py") and is_editable(file)
        return any(is_editable(folder) for folder in _folders_of(name))  # a package with no __init__.py

    def _restore(self) -> None:
        sys.path[:] = self._first_path
        os.chdir(self._first_folder)
        for name in set(os.environ) - set(self._first_environment):
            del os.environ[name]
        os.environ.update(self._first_environment)
        importlib.invalidate_caches()
        linecache.clearcache()
        _clear_caches()


def _clear_caches() -> None:
    """Clear our caches of files. A cached function with no parameter is there to run only once, so it is left alone."""
    modules = [module for name, module in sys.modules.items() if name.startswith(WITH_CACHES)]
    for module in modules:
        for value in vars(module).values():
            if hasattr(type(value), "cache_clear") and inspect.signature(value).parameters:
                value.cache_clear()


def _is_reloadable(name: str) -> bool:
    package, *folders = name.split(".")
    return package == PACKAGE.name and folders[0] in RELOADABLE


def _file_of(name: str) -> str | None:
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")  # `getattr` would wake a lazy module
    return file if isinstance(file, str) else None


def _folders_of(name: str) -> list[str]:
    return list(getattr(sys.modules[name], "__dict__", {}).get("__path__", ()))


def _has_changed(modules: Collection[str], changed: Collection[Path]) -> bool:
    """Say whether any of these modules was loaded from one of these files."""
    changed_files = {path.resolve() for path in changed if path.suffix not in CPP}
    if not changed_files:
        return False
    files = [file for file in map(_file_of, modules) if file and is_editable(file)]
    return any(Path(file).resolve() in changed_files for file in files)


def _unload(name: str) -> None:
    """Remove a module, also from its package, where `from package import module` would still find it."""
    module = sys.modules.pop(name)
    package, _, last_name = name.rpartition(".")
    members = getattr(sys.modules.get(package), "__dict__", {})
    if members.get(last_name) is module:
        del members[last_name]


def _patches_others(source: bytes, own_modules: Collection[str]) -> bool:
    """Say whether this code assigns to a part of something that it has imported, other than its own modules."""
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError):  # then it has never run
        nodes = list(ast.walk(ast.parse(source)))
    imported = {name for node in nodes for name in _names_imported_by(node, own_modules)}
    for node in nodes:
        owner = _owner_changed_by(node)
        if owner is None or ast.unparse(owner).startswith(RESTORED):
            continue
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        if isinstance(owner, ast.Name) and owner.id in imported:
            return True
    return False


def _names_imported_by(node: ast.AST, own_modules: Collection[str]) -> Iterator[str]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            if alias.name not in own_modules:
                yield alias.asname or alias.name.partition(".")[0]
    elif isinstance(node, ast.ImportFrom) and not node.level and node.module not in own_modules:
        for alias in node.names:
            yield alias.asname or alias.name


def _owner_changed_by(node: ast.AST) -> ast.expr | None:
    """Give `a` for each of `a.b = c`, `a[b] = c`, `del a.b` and `setattr(a, b, c)`."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return node.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "setattr" and node.args:
        return node.args[0]
    return None
