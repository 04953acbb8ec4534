"""Lets a night bisect the changes that it has found, for as long as its budget lasts."""

import time
from collections.abc import Mapping
from typing import Any

from tt_sceneseg.commits.bisection import bisect
from tt_sceneseg.commits.trees import OutOfTime
from tt_sceneseg.commits.turns import Say
from tt_sceneseg.harness.options import MEASURING, Options, Patience
from tt_sceneseg.results.analysis import culprits
from tt_sceneseg.results.analysis.metrics import BISECTABLE
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.system.errors import InputError

Change = Mapping[str, Any]  # a row of `Review.changes`
ONE_SEARCH = ("good", "bad", "probe", "metric")  # changes that agree in these are looked for together


def with_culprits(review: Review, options: Options, say: Say) -> Review:
    """Bisect what is worse, and give the review again with the commits named in it and in its report."""
    can_be_bisected = (review.changes["bisect"] != "").any()
    if not (options.bisect_budget and can_be_bisected):
        return review
    _find_culprits(review, options, say)
    return reported(Review.of(review.root, review.run_id))


def _find_culprits(review: Review, options: Options, say: Say) -> None:
    """Record an answer for each change, wrong results first. What the budget does not reach waits for a later night."""
    deadline = time.monotonic() + options.bisect_budget
    changes = review.changes
    pending = changes[(changes["bisect"] != "") & (changes["culprit"] == "")].to_dict("records")
    pending.sort(key=lambda change: BISECTABLE.index(change["metric"]))
    while pending:
        alike = [change for change in pending if all(change[name] == pending[0][name] for name in ONE_SEARCH)]
        try:
            answer, answered = _bisect_together(alike, options, say, deadline)
        except OutOfTime:
            say(f"The budget for bisecting is spent, with {len(pending)} changes left.")
            return
        say(answer)
        culprits.record(review.root, answered, answer)
        answered_ids = {id(change) for change in answered}
        pending = [change for change in pending if id(change) not in answered_ids]


def _bisect_together(changes: list[Change], night: Options, say: Say, deadline: float) -> tuple[str, list[Change]]:
    """Give an answer, and those of the changes that it is for. The others may come from another commit."""
    first = changes[0]
    by_key = {(change["probe"], change["case"], change["variant"]): change for change in changes}
    options = Options.of(
        **night.model_dump(include={*MEASURING, "results"}) | {"probe": [night.spec_of(first["probe"])]}
    )
    try:
        culprit = bisect(first["good"], first["bad"], options, Patience(), say, first["metric"], by_key, deadline)
    except InputError as error:
        return f"No commit was found: {error}", changes
    confirmed = [by_key[difference.key] for difference in culprit.confirmed]
    return str(culprit), confirmed or changes
