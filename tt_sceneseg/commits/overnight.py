"""A night bisects what it has found, for as long as its budget lasts."""

import time
from collections.abc import Callable

from tt_sceneseg.commits.bisection import bisect
from tt_sceneseg.commits.trees import OutOfTime
from tt_sceneseg.harness.options import MEASURING, Options, Patience
from tt_sceneseg.results.analysis import culprits
from tt_sceneseg.results.analysis.culprits import METRICS
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reported
from tt_sceneseg.system.errors import InputError


def with_culprits(review: Review, options: Options, say: Callable[[str], None]) -> Review:
    if not (options.bisect_budget and (review.changes["bisect"] != "").any()):
        return review
    _find_culprits(review, options, say)
    return reported(Review.of(review.root, review.run_id))


def _find_culprits(review: Review, options: Options, say: Callable[[str], None]) -> None:
    """Wrong results come first. What the budget does not reach is left for the next night."""
    deadline, changes = time.monotonic() + options.bisect_budget, review.changes
    pending = changes[(changes["bisect"] != "") & (changes["culprit"] == "")].to_dict("records")
    pending.sort(key=lambda change: METRICS.index(change["metric"]))
    while pending:
        first = pending[0]
        alike = [
            each for each in pending if all(each[name] == first[name] for name in ("good", "bad", "probe", "metric"))
        ]
        by_key = {(each["probe"], each["case"], each["variant"]): each for each in alike}
        its = Options.of(
            **options.model_dump(include={*MEASURING, "results"}) | {"probe": [options.spec_of(first["probe"])]}
        )
        try:
            found = bisect(first["good"], first["bad"], its, Patience(), say, first["metric"], by_key, deadline)
            answer, answered = str(found), [by_key[each.key] for each in found.confirmed] or alike
        except InputError as error:
            answer, answered = f"No commit was found: {error}", alike
        except OutOfTime:
            say(f"The budget for bisecting is spent, with {len(pending)} changes left.")
            return
        say(answer)
        culprits.record(review.root, answered, answer)
        pending = [each for each in pending if not any(each is done for done in answered)]
