"""Results as Markdown, for the Prefect UI and for a pull request's comment."""

import re
from collections.abc import Sequence

from tt_sceneseg.results.analysis.comparison import Comparison
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording, comparison_wording, wording
from tt_sceneseg.system.text import inert

LINES, REASONS, CHARACTERS, COMMAND_CHARACTERS = 20, 8, 300, 1500  # which keep a summary far below GitHub's 65,536
MARKUP = re.compile(r"[\\`*\[\]<>|&~!@#$]|:(?=\S)|\.(?<=www\.)|(?<![^\W_])_|_(?![^\W_])")


def escaped(text: str) -> str:
    """Names come from users' files, and must not become links, HTML, mentions or table cells."""
    line = " ".join(inert(str(text)).split())
    line = line if len(line) <= CHARACTERS else f"{line[:CHARACTERS]}…"
    return MARKUP.sub(lambda found: f"&#{ord(found[0])};" + "\u2060" * (found[0] in "@#"), line)


def table(contents: wording.Table, most: int | None = LINES) -> str:
    headings, rows = contents
    lines = [f"| {' | '.join(map(escaped, cells))} |" for cells in [headings, ["---"] * len(headings), *rows[:most]]]
    return "\n".join(lines) + _more(len(rows) - len(rows[:most])) if rows else ""


def _more(count: int) -> str:
    return f"\n\nAnd {count} more." if count > 0 else ""


def _with_commands(lines: Sequence[tuple[str, str | None]]) -> str:
    blocks = []
    for line, command in lines[:REASONS]:
        blocks.append(escaped(line))
        if command and len(command) <= COMMAND_CHARACTERS:
            fence = "`" * max(3, 1 + max(map(len, re.findall("`*", command))))
            blocks.append(f"{fence}\n{inert(command)}\n{fence}")
    return "\n\n".join(blocks) + _more(len(lines) - REASONS)


def _joined(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def heading(review: Review, link: str = "") -> str:
    setting = escaped(f"Run {review.run_id}. {wording.setting(review.run)}")
    return _joined(f"## {escaped(review.verdict)}", setting, link, _with_commands(wording.trouble(review.run)))


def changes(review: Review) -> str:
    summary, listed = (
        change_wording.changes_summary(review.changes),
        table(change_wording.changes_table(review.changes)),
    )
    return _joined(summary, listed, _with_commands(change_wording.leads(review.changes)))


def of_run(review: Review, history: bool) -> str:
    return _joined(heading(review), changes(review) if history else "", table(wording.probes_table(review.run)))


def of_comparison(comparison: Comparison, most: int | None = LINES) -> str:
    return _joined(
        f"## {escaped(comparison.verdict)}",
        escaped(comparison_wording.setting(comparison)),
        table(comparison_wording.table(comparison_wording.worth_showing(comparison)), most),
        _with_commands(comparison_wording.trouble(comparison)),
    )
