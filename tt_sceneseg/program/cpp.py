"""C++ text: a kernel's source with its headers, and constants."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*"(.+?)"[ \t]*(//.*|/\*.*\*/[ \t]*)?$')
PRAGMA_ONCE = re.compile(r"(?m)^[ \t]*#[ \t]*pragma[ \t]+once\b")


@cache
def source(path: str | Path) -> str:
    """A C++ file with the headers beside it written in, so that an edit to any of them changes ttnn's cache key."""
    return _written_out(Path(path), ())


def _written_out(path: Path, within: tuple[Path, ...]) -> str:
    def include(match: re.Match[str]) -> str:
        header, resume = path.parent / match[1], match.string.count("\n", 0, match.end()) + 2
        if not header.is_file():
            return match[0]
        return f'{_written_out(header, (*within, path.resolve()))}\n#line {resume} "{path.name}"'

    if path.resolve() in within:  # headers that include each other
        return ""
    text, once = PRAGMA_ONCE.subn("", path.read_text(encoding="utf-8-sig", errors="replace"))
    whole = f'#line 1 "{path.name}"\n{INCLUDE.sub(include, text)}'
    guard = f"ONCE_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return f"#ifndef {guard}\n#define {guard}\n{whole}\n#endif" if once else whole


def constant(name: str, value: Any) -> str:
    """Whole numbers are uint32_t, or int32_t if one is negative. Anything else is float."""
    several = np.ndim(value) > 0
    numbers = [float(each) for each in (value if several else [value])]
    if all(each.is_integer() and 0 <= each < 2**32 for each in numbers):
        kind, texts = "uint32_t", [str(int(each)) for each in numbers]
    elif all(each.is_integer() and -(2**31) <= each < 2**31 for each in numbers):
        kind, texts = "int32_t", [str(int(each)) for each in numbers]
    elif np.asarray(value).dtype.kind != "f":
        raise ValueError(f"constant {name} does not fit 32 bits: {value}")
    else:
        kind, texts = "float", [f"__builtin_bit_cast(float, {word(each):#x}u)" for each in numbers]
    return (
        f"constexpr {kind} {name}[] = {{{', '.join(texts)}}};" if several else f"constexpr {kind} {name} = {texts[0]};"
    )


def word(value: Any) -> int:
    """The 32 bits of a whole number, or those of a float."""
    if isinstance(value, float | np.floating):
        return int(np.float32(value).view(np.uint32))
    if not -(2**31) <= value < 2**32:
        raise ValueError(f"the argument {value} does not fit 32 bits")
    return int(value) % 2**32
