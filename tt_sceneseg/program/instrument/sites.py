"""Finds the statements of a kernel that wait or transfer, and marks each with its line."""

import base64
import hashlib
import re
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tt_sceneseg.program.cpp import code_of, place_of_each_line

# The calls that get a mark: the API's functions, and the methods of its classes.
FUNCTIONS = (
    r"noc_(?:async|semaphore|inline)_\w+|cb_(?:reserve_back|push_back|wait_front|pop_front)"
    r"|tile_regs_\w+|(?:acquire|release)_dst|\w+_(?:tiles?|block)(?:_bcast\w*|_dest)?"
)
METHODS = (
    r"async_\w+|\w+_barrier|inline_dw_write|reserve_back|push_back|wait_front|pop_front"
    r"|up|down|set|wait|wait_min|\w+_multicast|relay_unicast"
)
# These synchronise in ttnn's own headers, by polling words of L1. No hook sees that.
UNSEEN_FUNCTIONS = r"remote_cb_\w+|socket_\w+|eth_\w+"

ARGUMENTS = r"\((?:[^();]|\([^();]*\))*\)"
RECEIVER = rf"(?:(?:\w+::)*\w+(?:<[\w: ]*>)?(?:{ARGUMENTS}|\[[^\];]*\]|\{{[\w:]*\}})?\s*(?:\.|->))+(?:template\s+)?"
CALLEE = rf"(?:\w*::)*(?:{FUNCTIONS}|(?P<unseen>{UNSEEN_FUNCTIONS}))|{RECEIVER}(?:{METHODS})"
# A mark makes a statement a comma expression, so it can stand only at a statement's start.
STATEMENT_START = r"(?P<before>[;{})]|\belse|\b(?:case\b[^;:]*(?:::\w+)*|default):|(?:\A|\n)[ \t]*#[^\n]*\n|\A)[\s\\]*"
CALL = re.compile(rf"{STATEMENT_START}(?P<statement>{CALLEE})\s*(?:<[^;{{}}]*?>\s*)?(?=\()")
CONDITION_START = re.compile(r"\b(?:if|constexpr|for|while)\s*$")
STATEMENT_END = re.compile(r"\s*;")

WHILE = re.compile(r"\bwhile\s*(?=\()")
READS_THROUGH_A_POINTER = re.compile(r"[(=<>!&|]\s*\*\s*[\w(]|\w\[\w+\]|\bget_cb_tiles_|\breg_read\b")
IDLE_BODY = re.compile(r"\s*(?:\{\s*)?(?:(?:invalidate_l1_cache\(\)|continue|asm[^;]*)?;\s*)*(?:\}|(?<=;))")
SEMAPHORE_POINTER = re.compile(r"\bnoc_semaphore_wait(?:_min)?\s*\(\s*(\w+)\s*,")

MARKED_TEXTS_KEPT = 256


class Site(NamedTuple):
    """A line of a kernel's source."""

    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def name(self) -> str:
        """A hash of the site in four characters, so that it can be one of the watcher's waypoints.

        It starts with a small letter, as the firmware's own waypoints do not.
        """
        digest = hashlib.sha256(repr(self).encode()).digest()
        first_letter = string.ascii_lowercase[digest[-1] % len(string.ascii_lowercase)]
        return first_letter + base64.urlsafe_b64encode(digest).decode()[:3]

    @property
    def number(self) -> int:
        """The name as the word that a kernel stores."""
        return int.from_bytes(self.name.encode(), "little")


class Marked(NamedTuple):
    """A kernel's source with its marks, and the sites of the marks by their numbers."""

    text: str
    sites: dict[int, Site]


class _Mark(NamedTuple):
    position: int  # in the text
    cpp_class: str  # `At`, `AtWait` for a wait on a buffer, or `AtUnseen`


@lru_cache(MARKED_TEXTS_KEPT)
def marked(text: str) -> Marked:
    """Put `watch::At{site},` before each statement that matters. Every line keeps its number."""
    pieces = []
    sites = {}
    done = 0
    for mark, site in _marks_with_sites(text):
        pieces += [text[done : mark.position], f"watch::{mark.cpp_class}{{{site.number}u}}, "]
        sites[site.number] = site
        done = mark.position
    return Marked("".join(pieces) + text[done:], sites)


def unfollowed(text: str) -> list[Site]:
    """List the statements by which a kernel synchronises unseen. A launch that runs one is only partly checked."""
    return [site for mark, site in _marks_with_sites(text) if mark.cpp_class == "AtUnseen"]


def _marks_with_sites(text: str) -> Iterator[tuple[_Mark, Site]]:
    code = code_of(text)
    partners = _partner_of_each_parenthesis(code)
    marks = {*_on_calls(code, partners), *_on_polling_loops(code, partners), *_on_stores_to_semaphores(code, partners)}
    lines = text.split("\n")
    places = place_of_each_line(text, first_file="kernel")
    for mark in sorted(marks):
        index = text.count("\n", 0, mark.position)
        statement = lines[index].partition("//")[0].strip().rstrip(";")
        yield mark, Site(*places[index], statement)


def _on_calls(code: str, partners: dict[int, int]) -> Iterator[_Mark]:
    for call in CALL.finditer(code):
        closing = partners.get(call.end())
        is_whole_statement = closing and STATEMENT_END.match(code, closing + 1)
        if not (is_whole_statement and _starts_a_statement(call, partners)):
            continue
        callee = call["statement"]
        if call["unseen"]:
            yield _Mark(call.start("statement"), "AtUnseen")
        else:
            yield _Mark(call.start("statement"), "AtWait" if callee.endswith("wait_front") else "At")


def _on_polling_loops(code: str, partners: dict[int, int]) -> Iterator[_Mark]:
    """Mark the condition of each loop that does nothing but read a word until it changes."""
    for loop in WHILE.finditer(code):
        opening = loop.end()
        closing = partners.get(opening)
        if closing and READS_THROUGH_A_POINTER.search(code, opening, closing) and IDLE_BODY.match(code, closing + 1):
            yield _Mark(opening + 1, "AtUnseen")


def _on_stores_to_semaphores(code: str, partners: dict[int, int]) -> Iterator[_Mark]:
    """Mark each store through a pointer that the kernel also waits on."""
    for pointer in set(SEMAPHORE_POINTER.findall(code)):
        word = rf"\*\s*{pointer}|\(\s*\*\s*{pointer}\s*\)|{pointer}\[0\]"
        for store in re.finditer(rf"{STATEMENT_START}(?P<statement>{word})\s*(?:[-+|&]?=[^=]|\+\+|--)", code):
            if _starts_a_statement(store, partners):
                yield _Mark(store.start("statement"), "AtUnseen")


def _starts_a_statement(match: re.Match[str], partners: dict[int, int]) -> bool:
    """A parenthesis before it must close a condition, and not a cast."""
    if match["before"] != ")":
        return True
    opening = partners.get(match.start("before"), 0)
    return bool(CONDITION_START.search(match.string, max(opening - 40, 0), opening))


def _partner_of_each_parenthesis(code: str) -> dict[int, int]:
    partners = {}
    still_open = []
    for parenthesis in re.finditer(r"[()]", code):
        position = parenthesis.start()
        if parenthesis[0] == "(":
            still_open.append(position)
        elif still_open:
            opening = still_open.pop()
            partners[opening] = position
            partners[position] = opening
    return partners
