"""Makes ttnn run a kernel's files as they are now.

ttnn knows a kernel by its path or its text, its defines and its arguments, and not by what its files hold. It keeps
each binary that it has loaded until the process ends, whichever of its caches are cleared. So every kernel that is made
of the user's files gets one more define, which changes whenever one of those files is saved.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tt_sceneseg.program.launches import Launch
from tt_sceneseg.worker.watch.journal import is_editable, stamp_of

DEFINE = "TT_SCENESEG_SAVED"
# A define counts too, since `#include MACRO` may follow.
NAMING_LINE = re.compile(r"(?m)^[ \t]*#[ \t]*(?:include|define)\b.*")
FILE_NAME = re.compile(r'["<]([^"<>\\\0]{1,200}\.\w+)\\?[">]')
FOLDER_VARIABLES = ("TT_METAL_KERNEL_PATH", "TT_METAL_RUNTIME_ROOT", "TT_METAL_HOME")


def run_marked(launch: Launch) -> None:
    """Make the launch, with the define added to its kernels."""
    replace(launch, descriptor=_marked(launch.descriptor)).run()


def _marked(descriptor: Any) -> Any:
    """Mark a program's kernels in place. A mesh hands out only copies of its programs, so it is made anew."""
    if hasattr(descriptor, "kernels"):
        for kernel in descriptor.kernels:
            _mark(kernel)
        return descriptor
    mesh = type(descriptor)()
    for part, program in descriptor:
        mesh[part] = _marked(program)
    return mesh


def _mark(kernel: Any) -> None:
    defines = [(name, value) for name, value in kernel.defines if name != DEFINE]
    is_path = kernel.source_type == kernel.SourceType.FILE_PATH
    folders = tuple(map(Path, getattr(kernel, "compiler_include_paths", ())))
    mark = mark_of(kernel.kernel_source, is_path, tuple(value for _name, value in defines), folders)
    if mark:
        kernel.defines = [*defines, (DEFINE, mark)]


@cache  # until the round ends
def mark_of(source: str, is_path: bool, define_values: tuple[str, ...], include_folders: tuple[Path, ...]) -> str:
    """Give a number that stands for the last saves of a kernel's files, or "" if it has none of the user's.

    It is made of the saves and not of the contents. A file can change while it is compiled, and a later undo would then
    bring back a mark whose binary was made of other text.
    """
    folders = [*include_folders, Path.cwd()]
    folders += [Path(os.environ[name]) for name in FOLDER_VARIABLES if os.environ.get(name)]
    if is_path:
        folders += [path.parent for path in _places(source, folders)]
    names = [source] if is_path else _named_in(source)
    names += [name for value in define_values for name in FILE_NAME.findall(value)]

    stamps = sorted(_stamps_of_all(names, folders))
    if not stamps:
        return ""
    return str(int(hashlib.sha256(repr(stamps).encode()).hexdigest()[:15], 16))


def _stamps_of_all(names: Iterable[str], folders: list[Path]) -> Iterator[tuple[str, str | None]]:
    """Yield the path and the stamp of each file that these names may stand for, and of all that those include."""
    pending = [path for name in names for path in _places(name, folders)]
    seen = set()
    while pending:
        path = pending.pop()
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        stamp = stamp_of(path)
        try:
            text = path.read_text(errors="replace")  # which puts it in the journal, even if it is missing
        except OSError:
            continue
        yield str(path), stamp
        for name in _named_in(text):
            pending += _places(name, [path.parent, *folders])


def _places(name: str, folders: Iterable[Path]) -> list[Path]:
    """Give the places among the user's files where the compiler may look for this name."""
    paths = ((folder / name).absolute() for folder in folders)
    return [path for path in dict.fromkeys(paths) if is_editable(path)]


def _named_in(text: str) -> list[str]:
    return [name for line in NAMING_LINE.findall(text) for name in FILE_NAME.findall(line)]
