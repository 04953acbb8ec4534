"""Checks the C++ of each launch. ttnn's compiler opens those files itself, where no audit hook sees it."""

import functools
import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from .places import Places

KERNEL_FOLDER_VARIABLES = ("TT_METAL_KERNEL_PATH", "TT_METAL_HOME")  # where ttnn looks for a relative path


def check_launches(spec: ModuleSpec, places: Places) -> None:
    """Arrange that `ttnn.generic_op` checks its kernels' files, once ttnn has been imported by this spec."""
    loader: Any = spec.loader
    if not (places.is_export and hasattr(loader, "exec_module")):
        return
    execute = loader.exec_module

    def execute_and_wrap(module: ModuleType) -> None:
        execute(module)
        if hasattr(module, "generic_op"):
            vars(module)["generic_op"] = _checking(module.generic_op, places)

    loader.exec_module = execute_and_wrap


def check_kernel(places: Places, source: str, is_file: bool, include_folders: Sequence[Path] = ()) -> None:
    """Check one kernel and its headers. `source` is its C++, or the path of its file."""
    if not is_file:
        places.check_cpp(source, include_folders)
        return
    homes = [os.environ.get(name, "") for name in KERNEL_FOLDER_VARIABLES]
    candidates = [Path(home, source) for home in ("", *homes)]
    file = next(filter(os.path.isfile, candidates), None)
    if file:
        places.check_file(file)
        places.check_cpp(file.read_text(errors="replace"), [file.parent, *include_folders])


def _checking(generic_op: Any, places: Places) -> Any:
    check_once = functools.cache(functools.partial(check_kernel, places))

    @functools.wraps(generic_op)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for argument in (*arguments, *keywords.values()):
            for kernel in getattr(argument, "kernels", ()):
                is_file = kernel.source_type == kernel.SourceType.FILE_PATH
                include_folders = tuple(map(Path, getattr(kernel, "compiler_include_paths", ())))
                check_once(kernel.kernel_source, is_file, include_folders)
        return generic_op(*arguments, **keywords)

    return checked
