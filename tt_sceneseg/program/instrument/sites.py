"""Marks each statement of a kernel that waits or transfers with its line."""

import base64
import hashlib
import string
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tt_sceneseg.program.cpp import place_of_each_line
from tt_sceneseg.program.instrument.statements import Sort, Statement, statements_in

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


@lru_cache(MARKED_TEXTS_KEPT)
def marked(text: str) -> Marked:
    """Put a mark such as `watch::At{site},` before each statement that matters. Every line keeps its number."""
    pieces = []
    sites = {}
    done = 0
    for statement, site in _statements_with_sites(text):
        pieces += [text[done : statement.position], statement.sort.value % site.number]
        sites[site.number] = site
        done = statement.position
    return Marked("".join(pieces) + text[done:], sites)


def unseen_statements(text: str) -> list[Site]:
    """List the statements by which a kernel synchronises unseen. A launch that runs one is only partly checked."""
    return [site for statement, site in _statements_with_sites(text) if statement.sort is Sort.UNSEEN]


def _statements_with_sites(text: str) -> Iterator[tuple[Statement, Site]]:
    lines = text.split("\n")
    places = place_of_each_line(text, first_file="kernel")
    for statement in statements_in(text):
        index = text.count("\n", 0, statement.position)
        code = lines[index].partition("//")[0].strip().rstrip(";")
        yield statement, Site(*places[index], code)
