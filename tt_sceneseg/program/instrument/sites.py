"""A kernel's calls that wait or transfer: marking each with its line, and finding those that we cannot follow."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
LINE_DIRECTIVE = re.compile(r'#line (\d+)(?: "(.*)")?')
FUNCTIONS = (
    r"noc_async_\w+|noc_semaphore_\w+|cb_(?:reserve_back|push_back|wait_front|pop_front)|tile_regs_(?:acquire|wait)"
    r"|(?:copy|pack|matmul|add|sub|mul|reduce|transpose|transpose_wh|tilize)_(?:tiles?|block)(?:_bcast\w*)?"
)
METHODS = r"async_\w+|reserve_back|push_back|wait_front|pop_front|up|down|wait|wait_min|\w+_multicast|relay_unicast"
# At the start of a statement, where a comma expression may stand in for the call.
CALL = re.compile(
    rf"(?:[;{{}})]|\belse|\n#[^\n]*\n|\A)\s*((?:{FUNCTIONS})|\w+(?:\(\w*\)|\[\w+\])?(?:\.|->)(?:{METHODS}))\s*(?=[(<])"
)
# Calls that reach the NoC or a buffer by a way that dataflow_calls.h and compute_calls.h do not watch.
SUSPECT = re.compile(
    r"\b(?:(?:noc_(?:async|semaphore|inline|fast)|ncrisc_\w*noc|remote_cb)_\w+|NOC_CMD_BUF_WRITE_REG|TXN_ID"
    r"|inline_dw_write|DataflowBuffer|fifo_(?:rd|wr)_ptr(?=\s*[-+]?=[^=]))\b"
)
FOLLOWED = {"noc_semaphore_set", *re.findall(r"#define (\w+) watched_", (HERE / "dataflow_calls.h").read_text())}


class Site(NamedTuple):
    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def name(self) -> str:
        """Four characters, so that it can be one of the watcher's waypoints."""
        return "@" + base64.urlsafe_b64encode(hashlib.sha256(repr(self).encode()).digest()).decode()[:3]

    @property
    def number(self) -> int:
        return int.from_bytes(self.name.encode(), "little")


def code_of(text: str) -> str:
    """With blanks in place of comments and strings."""
    return COMMENT_OR_STRING.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def unfollowed(text: str) -> list[str]:
    code = code_of(text)
    called = {
        found[0]
        for found in SUSPECT.finditer(code)
        if re.match(r"\s*[(<]", code[found.end() :]) or "noc_" not in found[0]
    }
    return sorted(called - FOLLOWED)


@cache
def marked(text: str, role: str) -> tuple[str, tuple[Site, ...]]:
    """The source with `watch::At{site},` before each call that matters, on the same lines."""
    places, file, number = [], role, 1
    for line in text.split("\n"):
        places.append(Site(file, number, line.partition("//")[0].strip().rstrip(";")))
        directive = LINE_DIRECTIVE.match(line)
        file, number = (directive[2] or file, int(directive[1])) if directive else (file, number + 1)
    starts = [found.start(1) for found in CALL.finditer(code_of(text))]
    sites = tuple(places[text.count("\n", 0, start)] for start in starts)
    for start, site in zip(reversed(starts), reversed(sites), strict=True):
        text = f"{text[:start]}watch::At{{{site.number}u}}, {text[start:]}"
    return text, sites
