"""Finds a kernel's calls that wait or transfer. It marks each with its line, and names those that we cannot follow."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
LINE_DIRECTIVE = re.compile(r'#line (?P<line>\d+)(?: "(?P<file>.*)")?')

# The calls that get a mark: the API's functions, and the methods of its classes.
FUNCTIONS = (
    r"noc_async_\w+|noc_semaphore_\w+|cb_(?:reserve_back|push_back|wait_front|pop_front)|tile_regs_(?:acquire|wait)"
    r"|(?:copy|pack|matmul|add|sub|mul|reduce|transpose|transpose_wh|tilize)_(?:tiles?|block)(?:_bcast\w*)?"
)
METHODS = r"async_\w+|reserve_back|push_back|wait_front|pop_front|up|down|wait|wait_min|\w+_multicast|relay_unicast"
RECEIVER = r"\w+(?:\(\w*\)|\[\w+\])?(?:\.|->)"  # such as `noc.`, `Noc().` or `buffers[i]->`
# A mark makes the call a comma expression, which may stand in for it only at the start of a statement.
STATEMENT_START = r"(?:[;{})]|\belse|\n#[^\n]*\n|\A)\s*"
ARGUMENTS_START = r"\s*[(<]"
CALL = re.compile(rf"{STATEMENT_START}(?P<callee>(?:{FUNCTIONS})|{RECEIVER}(?:{METHODS}))(?={ARGUMENTS_START})")

# Every name by which a kernel can reach the NoC or move a buffer's pointers.
REACHES_NOC_OR_BUFFER = re.compile(
    r"\b(?:(?:noc_(?:async|semaphore|inline|fast)|ncrisc_\w*noc|remote_cb)_\w+|NOC_CMD_BUF_WRITE_REG|TXN_ID"
    r"|inline_dw_write|DataflowBuffer|fifo_(?:rd|wr)_ptr(?=\s*[-+]?=[^=]))\b"
)
WATCHED = re.findall(r"#define (\w+) watched_", (HERE / "dataflow_calls.h").read_text())
FOLLOWED = {*WATCHED, "noc_semaphore_set"}  # the last is only a store to the core's own L1


class Site(NamedTuple):
    """A line of a kernel's source."""

    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def name(self) -> str:
        """A hash of the site in four characters, so that it can be one of the watcher's waypoints."""
        digest = hashlib.sha256(repr(self).encode()).digest()
        return "@" + base64.urlsafe_b64encode(digest).decode()[:3]

    @property
    def number(self) -> int:
        """The name as the word that a kernel stores."""
        return int.from_bytes(self.name.encode(), "little")


class Marked(NamedTuple):
    """A kernel's source with its marks, and the site of each mark."""

    text: str
    sites: tuple[Site, ...]


def code_of(text: str) -> str:
    """Return C++ with blanks in place of its comments and strings. Everything else keeps its position."""
    return COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def unfollowed(text: str) -> list[str]:
    """List the names by which a kernel reaches the NoC or a buffer, and which the inspected build does not watch."""
    code = code_of(text)
    used = set()
    for match in REACHES_NOC_OR_BUFFER.finditer(code):
        name = match[0]
        is_called = re.match(ARGUMENTS_START, code[match.end() :])
        may_be_a_variable = "noc_" in name
        if is_called or not may_be_a_variable:
            used.add(name)
    return sorted(used - FOLLOWED)


@cache
def marked(text: str, role: str) -> Marked:
    """Put `watch::At{site},` before each call that matters. Every line keeps its number."""
    site_of_line = _site_of_each_line(text, first_file=role)
    starts = [match.start("callee") for match in CALL.finditer(code_of(text))]
    sites = tuple(site_of_line[text.count("\n", 0, start)] for start in starts)
    # From the end, so that an insertion moves no start that is still to come.
    for start, site in zip(reversed(starts), reversed(sites), strict=True):
        text = f"{text[:start]}watch::At{{{site.number}u}}, {text[start:]}"
    return Marked(text, sites)


def _site_of_each_line(text: str, first_file: str) -> list[Site]:
    """Say where each line came from, by following the `#line` directives as the compiler does."""
    sites = []
    file = first_file
    number = 1
    for line in text.split("\n"):
        code = line.partition("//")[0].strip().rstrip(";")
        sites.append(Site(file, number, code))
        directive = LINE_DIRECTIVE.match(line)
        if directive:
            file = directive["file"] or file
            number = int(directive["line"])
        else:
            number += 1
    return sites
