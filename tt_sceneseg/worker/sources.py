"""Which files a probe's kernels are made of: the Python that it imports, and the C++ that this Python names.

Their hash is the column `kernel_hash`.
"""

import ast
import re
import site
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from tt_sceneseg.program.cpp import code_of
from tt_sceneseg.system.files import PACKAGE

UNDER_EVERY_KERNEL = ("backends", "program")
# The folders of this package that make kernels. The rest of it only judges them.
KERNEL_CODE = ("probes", "tt", "graph", *UNDER_EVERY_KERNEL)
CPP = (".cpp", ".cc", ".c", ".h", ".hpp")
SEARCH_DEPTH = 3  # a C++ file is looked for beside the Python that names it, and up to two folders below
INCLUDE = re.compile(r'#\s*include\s*"(.+?)"')
DPRINT = re.compile(r"\b(DPRINT|DEVICE_PRINT)\w*\s*\(")


def sources_of(probe: Path) -> list[Path]:
    """The probe's file and all that it leads to. Call it once the probe is loaded."""
    pending = [probe]
    for folder in UNDER_EVERY_KERNEL:
        pending += (PACKAGE / folder).rglob("*.py")
    if not probe.is_relative_to(PACKAGE):
        pending += _loaded_from_the_user()  # helpers that the probe found in ways of its own
        nearby = [*probe.parent.glob("*"), *probe.parent.glob("kernels/*")]
        pending += [path for path in nearby if path.suffix in CPP]

    sources = set()
    while pending:
        path = pending.pop()
        if path.is_file() and path.resolve() not in sources:
            sources.add(path.resolve())
            pending += _named_in_python(path) if path.suffix == ".py" else _included(path)
    return sorted(sources, key=lambda path: (path.name, path))


def uses_dprint(sources: list[Path]) -> bool:
    """Whether any of the files calls DPRINT. A comment in C++ does not count."""
    for path in sources:
        text = path.read_text(errors="replace")
        if DPRINT.search(text) and (path.suffix not in CPP or DPRINT.search(code_of(text))):
            return True
    return False


def _loaded_from_the_user() -> list[Path]:
    modules = [module for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    names = [vars(module).get("__file__") for module in modules]  # `getattr` would wake a lazy module
    return [Path(name) for name in names if name and _is_users(name) and Path(name).is_absolute()]


def _is_users(path: str) -> bool:
    """Whether the path lies outside Python, its installed packages and ours."""
    libraries = (sys.prefix, sys.base_prefix, site.getusersitepackages(), PACKAGE)
    return not f"{path}/".startswith(tuple(f"{folder}/" for folder in libraries))


def _included(path: Path) -> list[Path]:
    if path.suffix not in CPP:
        return []
    return [path.parent / name for name in INCLUDE.findall(path.read_text(errors="replace"))]


@cache
def _named_in_python(path: Path) -> list[Path]:
    """The modules that a Python file imports, and the C++ files that its texts name."""
    named: list[Path] = []
    pending: list[ast.AST] = [ast.parse(path.read_bytes())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            for alias in node.names:
                named += _files_of(alias.name)
        elif isinstance(node, ast.ImportFrom):
            named += _imported_from(node, path)
        elif isinstance(node, ast.Constant | ast.JoinedStr):
            named += _cpp_named(node, path.parent)
        else:
            pending += ast.iter_child_nodes(node)
    return named


def _imported_from(node: ast.ImportFrom, importer: Path) -> Iterator[Path]:
    """In `from a import b`, b is either a module of its own or a name in a."""
    folders = [importer.parents[node.level - 1]] if node.level else None
    module = node.module or ""
    for alias in node.names:
        yield from _files_of(f"{module}.{alias.name}", folders) or _files_of(module, folders)


def _files_of(module: str, folders: list[Path] | None = None) -> list[Path]:
    """The files of a module that is the user's, or is kernel code of ours."""
    names = [name for name in module.split(".") if name]
    if names[:1] == [PACKAGE.name]:
        is_kernel_code = len(names) > 1 and names[1] in KERNEL_CODE
        folders = [PACKAGE.parent] if is_kernel_code else []
    elif folders is None:
        folders = [Path(folder) for folder in sys.path if _is_users(folder)]
    bases = [folder.joinpath(*names) for folder in folders]
    return [file for base in bases for file in (Path(f"{base}.py"), base / "__init__.py") if file.is_file()]


def _cpp_named(text: ast.Constant | ast.JoinedStr, folder: Path) -> Iterator[Path]:
    """The C++ files that a text may name. `f"se_{role}.cpp"` names every se_*.cpp."""
    pieces = text.values if isinstance(text, ast.JoinedStr) else [text]
    pattern = "".join(str(piece.value) if isinstance(piece, ast.Constant) else "*" for piece in pieces)
    could_be_a_path = re.fullmatch(r"[^\n\0]{1,200}", pattern)
    if not (pattern.endswith(CPP) and could_be_a_path):
        return
    yield folder / pattern
    name = re.sub(r"\*+", "*", f"*{Path(pattern).name}")
    for depth in range(SEARCH_DEPTH):
        yield from folder.glob("*/" * depth + name)
