"""Changes a program's C++ by replacing text, so that a wrong kernel is the real one but for one fault."""

from dataclasses import replace
from typing import Any, NamedTuple

from tt_sceneseg.program.program import Program

ROLES = ("reader", "compute", "writer")


class Edit(NamedTuple):
    """A piece of C++, and what stands in its place wherever it occurs."""

    old: str
    new: str


def with_edit(program: Program, old: str, new: str) -> Program:
    """Returns a copy of the program with `new` in place of `old` in all its sources."""
    sources = {role: getattr(program, role) for role in ROLES if getattr(program, role)}
    if not any(old in text for text in sources.values()):
        raise RuntimeError(f"the kernel's C++ no longer has {old!r}, so this defect needs a new edit")
    edited_sources = {role: text.replace(old, new) for role, text in sources.items()}
    return replace(program, **edited_sources)


def edited(kernel: Any, old: str, new: str) -> Any:
    """Gives a kernel an edited copy of its `program`, and returns that same kernel."""
    kernel.program = with_edit(kernel.program, old, new)
    return kernel
