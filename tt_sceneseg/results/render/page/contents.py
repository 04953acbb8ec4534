"""Gathers what the report's sections hold, and fills the templates with it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording, profile, proof, run_tables, run_wording, timelines, wording
from tt_sceneseg.results.render.page import attachments, blocks, busiest_core, probes, roofline, trends

# The columns under "What the run was made with".
FACTS = [
    *("host", "arch", "grid", "board_id", "firmware", "driver", "clock_mhz"),
    *("git_commit", "git_dirty", "git_branch"),
    *("weights_source", "weights_hash", "seed", "channel_order"),
    *("ttnn_version", "sfpi_version", "torch_version"),
]
SPACE_BEFORE_UNIT = re.compile(r"(?<=\d) (?=(?:[µm]?s|clocks)\b)")
NO_BREAK_SPACE = "\u00a0"


class Unmeasured(NamedTuple):
    """The rows that went unmeasured for one reason."""

    subject: str  # the first row, and how many more there are
    status: str
    reason: str
    names: list[str]
    command: str


class Fold(NamedTuple):
    """One probe's part of a long list."""

    probe: str
    entries: list[Any]


def html(review: Review) -> str:
    """Make the page."""
    run = review.run
    programs = profile.of_run(review.report.parent)
    pictured = _with_pictures(review)
    is_mask = pictured["shown_as"].isin(["mask"])
    return _template().render(
        review=review,
        run=run,
        backend=run_wording.backend(run),
        colour=_verdict_colour(review),
        facts=_facts(run),
        changes=list(review.changes.itertuples()),
        failures=list(run[run["status"] == "failed"].itertuples()),
        incidents=_incidents(review.attempts),
        unmeasured=_unmeasured(run),
        probes=probes.section(run),
        masks=list(pictured[is_mask].itertuples()),
        other_pictures=list(pictured[~is_mask].itertuples()),
        programs=programs,
        estimated_blocks=blocks.estimated(programs),
        measured_blocks=blocks.measured(run),
        roofline=roofline.chart(run, programs),
        timelines=[busiest_core.drawing(launch) for launch in timelines.launches(review.root, run)],
        timeline_columns=busiest_core.COLUMNS,
        trends=trends.charts(review.history, review.changes),
        picture=partial(attachments.data_url, review.root),
        evidence=partial(attachments.evidence, review.root),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording,
        run_wording=run_wording,
        change_wording=change_wording,
        run_tables=run_tables,
        profile=profile,
        proof=proof,
    )
    environment.filters.update(unbroken=_unbroken, folds=_folds, tallied=_tallied)
    return environment.get_template("report.html")


def _verdict_colour(review: Review) -> str:
    """Give the CSS class of the page's header."""
    if review.exit_status == 1:
        return "bad"
    if review.exit_status or review.worse:
        return "warn"
    return "good"


def _facts(run: pd.DataFrame) -> dict[str, str]:
    """Give every value that each fact has in the run. Rows differ by their probe, and by the card that ran them."""
    values = {name: run[name].dropna().unique() for name in FACTS}
    return {name: ", ".join(map(str, distinct)) for name, distinct in values.items() if len(distinct)}


def _with_pictures(review: Review) -> pd.DataFrame:
    """Give the passed rows whose picture is still there, with the picture in the column `source`."""
    passed = review.run[review.run["status"] == "passed"]
    sources = [attachments.data_url(review.root, path) for path in passed["picture"]]
    return passed.assign(source=sources).dropna(subset="source")


def _incidents(attempts: pd.DataFrame) -> list[Any]:
    """List the requests that the worker did not answer as it should. A wrong result is under the failures."""
    return [attempt for attempt in attempts.itertuples() if attempt.outcome not in ("passed", "wrong_result")]


def _unmeasured(run: pd.DataFrame) -> list[Unmeasured]:
    rows = run_wording.worst_first(run[~run["status"].isin(["passed", "failed"])])
    return [
        Unmeasured(
            subject=run_wording.first_and_more(alike),
            status=status,
            reason=wording.text(reason),
            names=[wording.name(row) for row in alike.itertuples()],
            command=wording.text(alike["reproduce"].iloc[0]),
        )
        for (status, reason), alike in rows.groupby(["status", "reason"], dropna=False, sort=False)
    ]


def _unbroken(text: str) -> str:
    """Keep each time on one line with its unit."""
    return SPACE_BEFORE_UNIT.sub(NO_BREAK_SPACE, text)


def _folds(entries: Iterable[Any]) -> list[Fold]:
    """Group a list by probe, in the order in which the probes first appear."""
    by_probe = defaultdict(list)
    for entry in entries:
        by_probe[entry.probe].append(entry)
    return [Fold(probe, grouped) for probe, grouped in by_probe.items()]


def _tallied(words: Iterable[Any]) -> str:
    """Count words, as in `12 accuracy, 1 repeat`."""
    return ", ".join(f"{count} {wording.text(word)}" for word, count in Counter(words).items())
