"""Results as Markdown, for the Prefect UI and for a pull request's comment."""

import re
from collections.abc import Sequence

from tt_sceneseg.results.analysis.comparison import Comparison
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording, comparison_wording, proof, run_tables, run_wording, wording
from tt_sceneseg.system.text import inert

# These limits keep a summary far below the 65,536 characters of a comment on GitHub.
MAX_LINES = 20
MAX_REASONS = 8
MAX_CHARACTERS = 300
MAX_SUMMARY_CHARACTERS = 1500
MAX_COMMAND_CHARACTERS = 1500
# In a window of 1280 px, Prefect gives an artifact at most 708 px. That is about this many characters.
MAX_TABLE_WIDTH = 100
CELL_PADDING = 4

MARKUP = re.compile(
    r"""
      [\\`*\[\]<>|&~!@\#$]
    | :(?=\S)        # starts an emoji, or ends a URL's scheme
    | \.(?<=www\.)   # makes a link
    | (?<![^\W_])_   # an underscore is emphasis at the start of a word
    | _(?![^\W_])    # and at its end
    """,
    re.VERBOSE,
)
WORD_JOINER = "\u2060"  # is invisible, and keeps GitHub from reading @name or #1 as a mention
SHORTEST_FENCE = 3


def of_run(review: Review, history: bool) -> str:
    """Summarise a run, with its changes if it has a history."""
    listed_changes = changes(review) if history else ""
    proved = escaped(proof.summary(review.run), MAX_SUMMARY_CHARACTERS)
    return _joined(heading(review), listed_changes, table(run_tables.probes_table(review.run)), proved)


def of_comparison(comparison: Comparison, most: int | None = MAX_LINES) -> str:
    """Summarise a comparison, with at most `most` lines in its table."""
    return _joined(
        f"## {escaped(comparison.verdict)}",
        escaped(comparison_wording.setting(comparison)),
        table(comparison_wording.table(comparison_wording.worth_showing(comparison)), most),
        _with_commands(comparison_wording.trouble(comparison)),
    )


def of_unfinished(cause: str) -> str:
    """Summarise a command that has no result."""
    return _joined("## NOT FINISHED", f"The command did not finish: {escaped(cause)}")


def heading(review: Review, link: str = "") -> str:
    """Give a run's verdict and setting, and why rows did not pass. `link` is Markdown already."""
    return _joined(
        f"## {escaped(review.verdict)}",
        escaped(f"Run {review.run_id}. {run_wording.setting(review.run)}"),
        link,
        _with_commands(run_wording.trouble(review.run)),
    )


def changes(review: Review) -> str:
    """List a run's changes, with the commands that find their commits."""
    return _joined(
        escaped(change_wording.changes_summary(review.changes), MAX_SUMMARY_CHARACTERS),
        table(change_wording.changes_table(review.changes)),
        _with_commands(change_wording.leads(review.changes)),
    )


def every_row(review: Review) -> str:
    """List all the rows of a run, under a heading for each probe."""
    blocks = []
    for probe, rows in run_tables.by_probe(review.run):
        narrow = run_tables.without_columns(run_tables.results_table(rows), ["probe", "abs error"])
        blocks += [f"### {escaped(probe)}", table(narrow, most=None)]
    return _joined(*blocks)


def table(contents: wording.Table, most: int | None = MAX_LINES) -> str:
    """Write a table's first `most` lines, and count the others. A table with no lines gives nothing.

    Prefect's first UI does not wrap cells, so a table that would run off the right edge is written as a list.
    """
    headings, lines = contents
    if not lines:
        return ""
    shown = lines[:most]
    fits = _width(headings, shown) <= MAX_TABLE_WIDTH
    written = _as_table(headings, shown) if fits else _as_list(headings, shown)
    return "\n".join(written) + _and_more(len(lines) - len(shown))


def escaped(text: str, most: int = MAX_CHARACTERS) -> str:
    """Make a text into one line with no markup, and cut it after `most` characters.

    Names come from users' files, and must not become links, HTML, mentions or table cells.
    """
    line = " ".join(inert(str(text)).split())
    if len(line) > most:
        line = f"{line[:most]}…"
    return MARKUP.sub(_as_entity, line)


def _width(headings: list[str], lines: list[list[str]]) -> int:
    columns = zip(headings, *lines, strict=True)
    return sum(max(map(len, column)) + CELL_PADDING for column in columns)


def _as_table(headings: list[str], lines: list[list[str]]) -> list[str]:
    rule = ["---"] * len(headings)
    return [f"| {' | '.join(map(escaped, cells))} |" for cells in [headings, rule, *lines]]


def _as_list(headings: list[str], lines: list[list[str]]) -> list[str]:
    """Write each line as an item: the answer, what it is about, and then the other cells with their headings."""
    items = []
    for entry in _entries(lines):
        answer, subject, *others = ([cell for cell in column if cell] for column in zip(*entry, strict=True))
        details = [
            f"{heading}: {', '.join(cells)}" for heading, cells in zip(headings[2:], others, strict=True) if cells
        ]
        parts = map(escaped, [" ".join(subject), *details])
        items.append(f"- **{escaped(' '.join(answer))}** {'; '.join(parts)}")
    return items


def _entries(lines: list[list[str]]) -> list[list[list[str]]]:
    """Group a table's lines. One whose first cell is empty continues the line above it."""
    entries = [[lines[0]]]
    for cells in lines[1:]:
        if cells[0]:
            entries.append([cells])
        else:
            entries[-1].append(cells)
    return entries


def _as_entity(match: re.Match[str]) -> str:
    character = match[0]
    entity = f"&#{ord(character)};"
    return entity + WORD_JOINER if character in "@#" else entity


def _with_commands(reasons: Sequence[tuple[str, str | None]]) -> str:
    """Write the first few lines, each with its command beneath it."""
    blocks = []
    for line, command in reasons[:MAX_REASONS]:
        blocks.append(escaped(line))
        if command and len(command) <= MAX_COMMAND_CHARACTERS:
            blocks.append(_fenced(command))
    return "\n\n".join(blocks) + _and_more(len(reasons) - MAX_REASONS)


def _fenced(command: str) -> str:
    """Make a code block whose fence is longer than any run of backticks in the command."""
    longest_run = max(len(backticks) for backticks in re.findall("`*", command))
    fence = "`" * max(SHORTEST_FENCE, longest_run + 1)
    return f"{fence}\n{inert(command)}\n{fence}"


def _and_more(count: int) -> str:
    return f"\n\nAnd {count} more." if count > 0 else ""


def _joined(*blocks: str) -> str:
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"
