"""Which files a probe's kernels are made of: the Python that it imports, and the C++ that this names."""

import ast
import re
import site
import sys
from collections.abc import Iterator
from pathlib import Path

from tt_sceneseg.program.instrument.sites import code_of

PACKAGE = Path(__file__).parent.parent
KERNEL_CODE = (
    "probes",
    "tt",
    "graph",
    "backends",
    "program",
)  # the rest of the package judges kernels, and does not make them
CPP = (".cpp", ".cc", ".c", ".h", ".hpp")


def sources_of(probe: Path) -> list[Path]:
    """Call it once the probe is loaded: helpers that it found in ways of its own count too."""
    found, pending = set(), [probe, *(PACKAGE / "backends").rglob("*.py"), *(PACKAGE / "program").rglob("*.py")]
    if not probe.is_relative_to(PACKAGE):
        loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__"))
        pending += [Path(name) for name in loaded if name and Path(name).is_absolute() and _is_users(Path(name))]
        pending += [path for path in (*probe.parent.glob("*"), *probe.parent.glob("kernels/*")) if path.suffix in CPP]
    while pending:
        path = pending.pop()
        if path.is_file() and path.resolve() not in found:
            found.add(path.resolve())
            pending += _named_in_python(path) if path.suffix == ".py" else _included(path)
    return sorted(found, key=lambda path: (path.name, path))


def uses_dprint(sources: list[Path]) -> bool:
    texts = (
        code_of(path.read_text(errors="replace")) if path.suffix in CPP else path.read_text(errors="replace")
        for path in sources
    )
    return any(re.search(r"\b(DPRINT|DEVICE_PRINT)\w*\s*\(", text) for text in texts)


def _is_users(path: Path) -> bool:
    libraries = (sys.prefix, sys.base_prefix, site.getusersitepackages(), PACKAGE)
    return not any(path.is_relative_to(folder) for folder in libraries)


def _included(path: Path) -> list[Path]:
    names = re.findall(r'#\s*include\s*"(.+?)"', path.read_text(errors="replace")) if path.suffix in CPP else []
    return [path.parent / name for name in names]


def _named_in_python(path: Path) -> Iterator[Path]:
    pending: list[ast.AST] = [ast.parse(path.read_bytes())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (file for alias in node.names for file in _files_of(alias.name))
        elif isinstance(node, ast.ImportFrom):
            folders = [path.parents[node.level - 1]] if node.level else None
            for alias in node.names:
                member = _files_of(f"{node.module or ''}.{alias.name}", folders)
                yield from member or _files_of(node.module or "", folders)
        elif isinstance(node, ast.Constant | ast.JoinedStr):
            yield from _cpp_named(node, path.parent)
        else:
            pending += ast.iter_child_nodes(node)


def _files_of(module: str, folders: list[Path] | None = None) -> list[Path]:
    parts = list(filter(None, module.split(".")))
    if parts[:1] == [PACKAGE.name]:
        folders = [PACKAGE.parent] if set(parts[1:2]) & set(KERNEL_CODE) else []
    elif folders is None:
        folders = [Path(folder) for folder in sys.path if _is_users(Path(folder))]
    bases = [folder.joinpath(*parts) for folder in folders]
    return [file for base in bases for file in (Path(f"{base}.py"), base / "__init__.py") if file.is_file()]


def _cpp_named(text: ast.Constant | ast.JoinedStr, folder: Path) -> Iterator[Path]:
    """`f"se_{role}.cpp"` names every se_*.cpp in the folder, and up to two folders below it."""
    pieces = text.values if isinstance(text, ast.JoinedStr) else [text]
    pattern = "".join(str(piece.value) if isinstance(piece, ast.Constant) else "*" for piece in pieces)
    if pattern.endswith(CPP) and re.fullmatch(r"[^\n\0]{1,200}", pattern):
        name = re.sub(r"\*+", "*", f"*{Path(pattern).name}")
        yield folder / pattern
        for depth in range(3):
            yield from folder.glob("*/" * depth + name)
