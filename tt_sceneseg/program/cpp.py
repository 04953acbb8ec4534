"""Makes C++ text: a kernel's source with its headers written in, and declarations of constants."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

INCLUDE = re.compile(r'(?m)^[ \t]*(?P<hash>#)[ \t]*include[ \t]*["<](?P<header>.+?)[">][ \t]*(//.*|/\*.*\*/[ \t]*)?$')
LINE_DIRECTIVE = re.compile(r'(?m)^#line (?P<line>\d+)(?: "(?P<file>.*)")?')
COMMENT_OR_STRING = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
PRAGMA_ONCE = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b")
INT32_MIN = -(2**31)
INT32_END = 2**31
UINT32_END = 2**32


@cache
def source(path: str | Path) -> str:
    """Read a C++ file, and write in the headers that lie beside it.

    ttnn caches a kernel by its text, so an edit to any of these headers then compiles it anew.
    """
    return Headers(name_of=lambda file: file.name).file_with_headers(Path(path))


def code_of(text: str) -> str:
    """Return C++ with blanks in place of its comments and strings. Everything else keeps its position."""
    return COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def line_directive(line: int, file: str) -> str:
    """Tell the compiler where the next line comes from."""
    return f"#line {line} {json.dumps(file, ensure_ascii=False)}"


class Place(NamedTuple):
    """A line of a source file."""

    file: str
    line: int


def place_of_each_line(text: str, first_file: str) -> list[Place]:
    """Say where each line came from, by following the `#line` directives as the compiler does."""
    places = []
    place = Place(first_file, 1)
    for line in text.split("\n"):
        places.append(place)
        place = Place(place.file, place.line + 1)
        if directive := LINE_DIRECTIVE.match(line):
            file = re.sub(r"\\(.)", r"\1", directive["file"]) if directive["file"] else place.file
            place = Place(file, int(directive["line"]))
    return places


@dataclass(frozen=True)
class Headers:
    """Writes headers into the text that includes them. `#line` directives keep the compiler's messages true."""

    folders: Sequence[Path] = ()  # where a header is looked for, if it is not beside the file that includes it
    left_out: Sequence[Path] = ()  # the folders whose headers stay as they are
    name_of: Callable[[Path], str] = str  # a file, in messages

    def file_with_headers(self, path: Path, includers: tuple[Path, ...] = ()) -> str:
        """Return a file's text with its headers in place."""
        if path.resolve() in includers:  # headers that include each other
            return ""
        text, pragma_count = PRAGMA_ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
        whole_text = self.text_with_headers(text, self.name_of(path), (*includers, path.resolve()), beside=path.parent)
        if not pragma_count:
            return whole_text
        # `#pragma once` means nothing in text that is written in, so a guard takes its place.
        guard = f"ONCE_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        return f"#ifndef {guard}\n#define {guard}\n{whole_text}\n#endif"

    def text_with_headers(
        self, text: str, name: str, includers: tuple[Path, ...] = (), beside: Path | None = None
    ) -> str:
        """Return C++ with its headers in place. `name` stands for its file, and `beside` is that file's folder."""
        code = code_of(text)
        places = place_of_each_line(text, name)

        def write_in(include: re.Match[str]) -> str:
            is_commented_out = code[include.start("hash")] != "#"
            header = None if is_commented_out else self._find(include["header"], beside)
            if not header:  # the compiler will find it
                return include[0]
            place = places[text.count("\n", 0, include.start())]
            return f"{self.file_with_headers(header, includers)}\n{line_directive(place.line + 1, place.file)}"

        return f"{line_directive(1, name)}\n{INCLUDE.sub(write_in, text)}"

    def _find(self, header: str, beside: Path | None) -> Path | None:
        candidates = (folder / header for folder in (beside, *self.folders) if folder)
        found = next(filter(Path.is_file, candidates), None)
        if not found or any(found.resolve().is_relative_to(folder) for folder in self.left_out):
            return None
        return found


def constant(name: str, value: Any) -> str:
    """Declare a number, or an array of numbers, as a C++ constant.

    Whole numbers are uint32_t, or int32_t if one is negative. Anything else is float, given by its exact bits.
    """
    is_array = np.ndim(value) > 0
    numbers = [float(number) for number in value] if is_array else [float(value)]
    cpp_type = _integer_type(numbers)
    if cpp_type:
        literals = [str(int(number)) for number in numbers]
    elif np.asarray(value).dtype.kind == "f":
        cpp_type = "float"
        literals = [f"__builtin_bit_cast(float, {word(number):#x}u)" for number in numbers]
    else:
        raise ValueError(f"constant {name} does not fit 32 bits: {value}")
    if is_array:
        return f"constexpr {cpp_type} {name}[] = {{{', '.join(literals)}}};"
    return f"constexpr {cpp_type} {name} = {literals[0]};"


def _integer_type(numbers: list[float]) -> str | None:
    """Return the 32-bit integer type that holds all these numbers, if there is one."""
    if not all(number.is_integer() for number in numbers):
        return None
    if all(0 <= number < UINT32_END for number in numbers):
        return "uint32_t"
    if all(INT32_MIN <= number < INT32_END for number in numbers):
        return "int32_t"
    return None


def word(value: Any) -> int:
    """Return the 32 bits of a whole number, or those of a float."""
    if isinstance(value, float | np.floating):
        return int(np.float32(value).view(np.uint32))
    if not INT32_MIN <= value < UINT32_END:
        raise ValueError(f"the argument {value} does not fit 32 bits")
    return int(value) % UINT32_END
