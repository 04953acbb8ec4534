"""Finds the statements of a kernel that wait or transfer. It reads the text alone, and is no parser of C++."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from tt_sceneseg.program.cpp import code_of

# The calls that get a mark: the API's functions, and the methods of its classes.
FUNCTIONS = (
    r"noc_(?:async|semaphore|inline)_\w+|cb_(?:reserve_back|push_back|wait_front|pop_front)"
    r"|tile_regs_\w+|(?:acquire|release)_dst|\w+_(?:tiles?|block)(?:_bcast\w*|_dest)?|invalidate_l1_cache"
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

# A mark makes a statement a comma expression, so it can stand only at a statement's start. One of these is before that.
BEFORE_A_STATEMENT = (
    r"\A|[;{})]|\belse\b|\bdo\b",
    r"\b(?:case\b[^;:]*(?:::\w+)*|default):",
    r"\n[ \t]*[A-Z][A-Z0-9_]*[ \t]*\n",  # a macro that stands for statements
)
STATEMENT_START = rf"(?P<before>{'|'.join(BEFORE_A_STATEMENT)})[\s\\]*"
STATEMENT_END = re.compile(r"\s*;")
CALL = re.compile(rf"{STATEMENT_START}(?P<statement>{CALLEE})\s*(?:<[^;{{}}]*?>\s*)?(?=\()")
MACRO_CALL = re.compile(rf"{STATEMENT_START}(?P<statement>[A-Z][A-Z_]+)\s*(?=\()")
NAMES_THE_VECTOR_UNIT = re.compile("sfpu", re.IGNORECASE)
CONDITION_START = re.compile(r"\b(?:if|constexpr|for|while)\s*$")

OTHER_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?![ \t]*define\b)(?:[^\n]*\\\n)*[^\n]*")
DEFINE = re.compile(r"(?m)^(?P<whole>[ \t]*#[ \t]*define[ \t]+(?P<name>\w+)(?:[^\n]*\\\n)*[^\n]*)\n")
CONSTEXPR_FUNCTION = re.compile(r"\bconstexpr\s+\w[^;={}()]*\([^;{}]*\)[\w\s]*(?=\{)")

CONDITION = re.compile(r"\b(?P<keyword>while|if)\s*(?=\()")
DECLARATION = re.compile(r"\(\s*(?:[\w:<>]+[\s*&]+)+\w+\s*=[^=]")
READS_THROUGH_A_POINTER = re.compile(r"[(=<>!&|]\s*\*\s*[\w(]|\w\[\w+\]|\bget_cb_tiles_|\breg_read\b")
STEPS_ON = re.compile(r"\+\+|--")
IDLE_BODY = re.compile(r"\s*(?:\{\s*)?(?:(?:invalidate_l1_cache\(\)|continue|asm[^;]*)?;\s*)*(?:\}|(?<=;))")
VOLATILE_POINTER = re.compile(r"\bvolatile\b[\w\s:]*\*\s*(?:const\s+)?(\w+)|(\w+)\s*=\s*(?:\w+_cast<|\()\s*volatile\b")
SEMAPHORE_POINTER = re.compile(r"\bnoc_semaphore_wait(?:_min)?\s*\(\s*(\w+)\s*,")


class Sort(Enum):
    """What a statement does. Each value is the C++ that goes before it, with %d for its site."""

    CALL = "watch::At{%du}, "
    WAIT_FOR_PAGES = "watch::AtWait{%du}, "
    UNSEEN = "watch::AtUnseen{%du}, "  # it synchronises where no hook sees it
    LOOK = "watch::AtLook{%du}, "  # it looks at a word that another processor may change: to poll, or for its data
    VECTOR_CODE = "if (watch::At watch_mark{%du}; false) {} else "  # a macro, which may stand for nothing


class Statement(NamedTuple):
    position: int  # of its start in the text, or of its condition's
    sort: Sort


def statements_in(text: str) -> list[Statement]:
    """List, in their order, the statements of a kernel that are to be marked."""
    code = _Code(text)
    found = {*code.calls(), *code.vector_code(), *code.conditions(), *code.stores_to_semaphores()}
    markable = (statement for statement in found if not code.is_constexpr_at(statement.position))
    return sorted(markable, key=lambda statement: statement.position)


class _Code:
    """A kernel's text, with blanks for its comments, its strings, and all directives but #define."""

    def __init__(self, text: str) -> None:
        code = OTHER_DIRECTIVE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), code_of(text))
        self._macros = {define["name"]: define["whole"] for define in DEFINE.finditer(code)}
        self._text = DEFINE.sub(r"\g<whole>;", code)  # a statement may start after a definition
        self._partners = _partners(self._text, "(", ")") | _partners(self._text, "{", "}")
        openings = (function.end() for function in CONSTEXPR_FUNCTION.finditer(self._text))
        self._constexpr_bodies = [range(opening, self._partners.get(opening, opening)) for opening in openings]

    def is_constexpr_at(self, position: int) -> bool:
        return any(position in body for body in self._constexpr_bodies)

    def calls(self) -> Iterator[Statement]:
        """Yield each call that is a statement. A macro is left out, since a block cannot follow a comma."""
        for call in CALL.finditer(self._text):
            closing = self._partners.get(call.end())
            is_whole_statement = closing and STATEMENT_END.match(self._text, closing + 1)
            if is_whole_statement and self._starts_a_statement(call) and call["statement"] not in self._macros:
                yield Statement(call.start("statement"), _sort_of(call))

    def vector_code(self) -> Iterator[Statement]:
        """Yield each statement such as `MATH(...)` that names the vector unit, itself or in its macro's definition."""
        for call in MACRO_CALL.finditer(self._text):
            closing = self._partners.get(call.end())
            if not (closing and STATEMENT_END.match(self._text, closing + 1) and self._starts_a_statement(call)):
                continue
            expanded = self._macros.get(call["statement"], "") + self._text[call.start("statement") : closing + 1]
            is_on_one_processor = re.search(r"\b(?:MATH|PACK)\s*\(", expanded)
            if (
                is_on_one_processor
                and NAMES_THE_VECTOR_UNIT.search(expanded)
                and ";" not in _outside_brackets(expanded)
            ):
                yield Statement(call.start("statement"), Sort.VECTOR_CODE)

    def conditions(self) -> Iterator[Statement]:
        """Yield each loop that only reads a word until it changes, and each other test of a volatile word."""
        names = {declared or assigned for declared, assigned in VOLATILE_POINTER.findall(self._text)}
        volatile_word = re.compile("|".join([r"\bvolatile\b", *(rf"\*\s*{name}\b|\b{name}\[" for name in names)]))
        for match in CONDITION.finditer(self._text):
            opening = match.end()
            closing = self._partners.get(opening, opening)
            condition = self._text[opening:closing]
            if DECLARATION.match(condition):
                continue
            is_idle = match["keyword"] == "while" and IDLE_BODY.match(self._text, closing + 1)
            if is_idle and READS_THROUGH_A_POINTER.search(condition) and not STEPS_ON.search(condition):
                yield Statement(opening + 1, Sort.UNSEEN)
            elif volatile_word.search(condition):
                yield Statement(opening + 1, Sort.LOOK)

    def stores_to_semaphores(self) -> Iterator[Statement]:
        """Yield each store through a pointer that the kernel also waits on."""
        for pointer in set(SEMAPHORE_POINTER.findall(self._text)):
            word = rf"\*\s*{pointer}|\(\s*\*\s*{pointer}\s*\)|{pointer}\[0\]"
            store = rf"{STATEMENT_START}(?P<statement>{word})\s*(?:[-+|&]?=[^=]|\+\+|--)"
            for match in re.finditer(store, self._text):
                if self._starts_a_statement(match):
                    yield Statement(match.start("statement"), Sort.UNSEEN)

    def _starts_a_statement(self, match: re.Match[str]) -> bool:
        """A parenthesis before it must close a condition, and not a cast."""
        if match["before"] != ")":
            return True
        opening = self._partners.get(match.start("before"), 0)
        return bool(CONDITION_START.search(self._text, max(opening - 40, 0), opening))


def _sort_of(call: re.Match[str]) -> Sort:
    if call["unseen"]:
        return Sort.UNSEEN
    if call["statement"].endswith("invalidate_l1_cache"):
        return Sort.LOOK
    return Sort.WAIT_FOR_PAGES if call["statement"].endswith("wait_front") else Sort.CALL


def _outside_brackets(code: str) -> str:
    """Return code without what its parentheses hold. A macro with a semicolon there is several statements."""
    while (shorter := re.sub(r"\([^()]*\)", "", code)) != code:
        code = shorter
    return code


def _partners(code: str, opening: str, closing: str) -> dict[int, int]:
    """Pair the brackets of one kind, and return the position of each one's partner."""
    partners = {}
    still_open = []
    for bracket in re.finditer(f"[{opening}{closing}]", code):
        position = bracket.start()
        if bracket[0] == opening:
            still_open.append(position)
        elif still_open:
            partner = still_open.pop()
            partners[partner] = position
            partners[position] = partner
    return partners
