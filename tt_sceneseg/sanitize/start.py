"""Runs at the start of each Python process of the command. It does nothing more until that imports ttnn."""

from __future__ import annotations  # the command may start any release of Python

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDER_VARIABLE = "TT_SCENESEG_SANITIZE"
STARTUP = "startup"  # in that folder; it is first on the command's PYTHONPATH
SITECUSTOMIZE = "from tt_sceneseg.sanitize.start import start\n\nstart()\n"


def start() -> None:
    folder = Path(os.environ[FOLDER_VARIABLE])
    sys.meta_path.insert(0, _AfterTtnn(folder))
    sys.path[:] = [entry for entry in sys.path if entry != str(folder / STARTUP)]
    if PathFinder.find_spec("sitecustomize"):  # ours has taken the place of the user's
        del sys.modules["sitecustomize"]
        importlib.import_module("sitecustomize")


class _AfterTtnn:
    """A finder of modules that puts the sanitizer in place as soon as ttnn has been imported."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "ttnn":
            return None
        sys.meta_path.remove(self)
        try:
            spec = find_spec(name)
        finally:
            sys.meta_path.insert(0, self)  # a program may only look for ttnn, and import it later
        loader: Any = spec and spec.loader
        if not hasattr(loader, "exec_module"):
            return spec
        execute = loader.exec_module

        def execute_and_step_in(module: ModuleType) -> None:
            execute(module)
            if hasattr(module, "generic_op"):
                from tt_sceneseg.sanitize.sanitizer import Sanitizer

                Sanitizer(self._folder).step_in()

        loader.exec_module = execute_and_step_in
        return spec
