"""Watches the files that a process reads or hands to another program, by Python's audit events.

An import can be sent to the commit's file. A path that the code spells out cannot, so it is checked.
"""

import os
import re
import threading
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from .places import CPP_SUFFIXES, Places, real

EVENTS = {"open", "ctypes.dlopen", "import", "subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"}
SHELL_SEPARATORS = re.compile(r"""[\s'";&|<>()]+""")
INCLUDE_FLAG = "-I"


class Auditor:
    """An audit hook that refuses the working tree's files."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._busy_threads: set[int] = set()  # checking opens files too

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in EVENTS or threading.get_ident() in self._busy_threads:
            return
        self._busy_threads.add(threading.get_ident())
        try:
            self._check(event, arguments)
        finally:
            self._busy_threads.discard(threading.get_ident())

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _mode, flags = arguments
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._check_path(path)
        elif event == "ctypes.dlopen":
            self._check_path(arguments[0])
        elif event == "import":
            self._check_path(arguments[1])  # the file of an extension module
        elif event == "subprocess.Popen":
            self._check_command(arguments[1], arguments[2])
        elif event == "os.system":
            self._check_command(arguments, None)
        else:
            self._check_command(arguments[1], None)

    def _check_path(self, path: Any) -> None:
        if not isinstance(path, str | bytes | os.PathLike):  # a descriptor, or nothing
            return
        name = os.fsdecode(path)
        if name.endswith(".pyc"):  # where bytecode is cached, its source is never opened
            with suppress(ValueError):
                name = source_from_cache(name)
        self._places.check_file(Path(name))

    def _check_command(self, command: Any, folder: Any) -> None:
        """Check the files that a command names. What it opens beyond those and their headers cannot be seen."""
        places = self._places
        parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
        arguments = [os.fsdecode(part) for part in parts]
        if not arguments or Path(arguments[0]).name == "git":
            return
        start = Path(os.fsdecode(folder or ""))
        if folder and places.is_export and places.in_working_tree(real(start)):
            places.refuse(f"it runs {arguments[0]} in {real(start)}, which is in the working tree")
        words = {*arguments, *(word for argument in arguments for word in SHELL_SEPARATORS.split(argument))}
        paths = [start / word.removeprefix(INCLUDE_FLAG) for word in words if word]
        folders = list(filter(os.path.isdir, paths))
        for file in filter(os.path.isfile, paths):
            places.check_file(file)
            if file.suffix in CPP_SUFFIXES:
                places.check_cpp(file.read_text(errors="replace"), [file.parent, *folders])
