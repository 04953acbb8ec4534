"""How a night ends, with or without Prefect."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flows.common import display, next_command
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render.report import reporting_if_cut_short
from tt_sceneseg.results.store import retention


@contextmanager
def if_cut_short(
    options: Options, say: Callable[[str], None], publish: Callable[[Review], None] = lambda review: None
) -> Iterator[Callable[[str], None]]:
    """If the block raises, write the report of what the run has so far, and say how to finish it.

    This yields a function. Call it with the run's id as soon as the run has rows.
    """

    def after_the_report(review: Review) -> None:
        if not review.run["run_complete"].all():
            purpose, command = next_command.to_resume(review.run_id, options)
            say(f"{purpose}:\n  {command}")
        publish(review)

    with reporting_if_cut_short(options.root, after_the_report) as started:
        yield started


def conclude(review: Review, options: Options) -> None:
    """Show the verdict, and delete old runs' files if the user has asked for that."""
    display.conclude(review, options)
    if options.keep_days:
        retention.prune(review.root, options.keep_days, but=review.run_id)
