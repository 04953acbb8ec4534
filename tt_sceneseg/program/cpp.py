"""Makes C++ text: a kernel's source with its headers written in, and declarations of constants."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*"(?P<header>.+?)"[ \t]*(//.*|/\*.*\*/[ \t]*)?$')
PRAGMA_ONCE = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b")
INT32_MIN = -(2**31)
INT32_END = 2**31
UINT32_END = 2**32


@cache
def source(path: str | Path) -> str:
    """Read a C++ file, and write in the headers that lie beside it.

    ttnn caches a kernel by its text, so an edit to any of these headers then compiles it anew.
    """
    return _with_headers(Path(path), includers=())


def _with_headers(path: Path, includers: tuple[Path, ...]) -> str:
    """Return a file's text with its headers in place. `#line` directives keep the compiler's messages true."""
    if path.resolve() in includers:  # headers that include each other
        return ""

    def write_in(include: re.Match[str]) -> str:
        header = path.parent / include["header"]
        if not header.is_file():  # one of ttnn's, which the compiler will find
            return include[0]
        header_text = _with_headers(header, (*includers, path.resolve()))
        line_of_include = include.string.count("\n", 0, include.end()) + 1
        return f'{header_text}\n#line {line_of_include + 1} "{path.name}"'

    text, pragma_count = PRAGMA_ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
    whole_text = f'#line 1 "{path.name}"\n{INCLUDE.sub(write_in, text)}'
    if not pragma_count:
        return whole_text
    # `#pragma once` means nothing in text that is written in, so a guard takes its place.
    guard = f"ONCE_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return f"#ifndef {guard}\n#define {guard}\n{whole_text}\n#endif"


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
