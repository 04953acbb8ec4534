"""Results as JUnit XML: a suite for each probe, and a test for each variant of a case."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite
from junitparser.junitparser import FinalResult

from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.analysis.comparison import Comparison, Difference, Key
from tt_sceneseg.results.analysis.judge import UNCLEAR
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording, comparison_wording, wording
from tt_sceneseg.system import files
from tt_sceneseg.system.text import inert

NAME = "tt-sceneseg"
RUN = f"{NAME} run "  # how a row's command starts
ACTIVE_IN_DOUBLE_QUOTES = set('"$`\\!')
WHOLE_RUN: Key = (NAME, "whole", "run")  # the test that stands for what no single row is to blame for
KIND_OF_EXIT_STATUS: dict[int, type[FinalResult]] = {verdict.FAILED: Failure, verdict.NOT_ALL_MEASURED: Error}


class Test(NamedTuple):
    """One test of the file."""

    key: Key
    kind: type[FinalResult] | None = None  # none for a pass
    reason: str = ""
    command: str = ""  # a row's `reproduce`
    details: str = ""  # what the text adds to the reason


def of_run(review: Review) -> list[Test]:
    """Make a test of each row. A run whose exit status is not 0 always has a failure or an error."""
    against = verdict.against(review.run).index
    regressions = _regressions(review)
    tests = []
    for row in review.run.itertuples():
        changes = regressions.pop((row.probe, row.case, row.variant), [])
        tests.append(_of_row(row, row.Index in against, changes))
    for key, changes in regressions.items():  # these have no row in this run
        tests.append(Test(key, Failure, "; ".join(changes)))
    is_incomplete = not review.run["run_complete"].all()
    if is_incomplete or (review.exit_status and _look_green(tests)):
        tests.append(of_whole_run(review.verdict))
    return tests


def of_comparison(comparison: Comparison) -> list[Test]:
    """Make a test of each pair of rows. A comparison whose exit status is not 0 always has a failure or an error."""
    tests = [_of_difference(difference) for difference in comparison.differences]
    if comparison.exit_status and _look_green(tests):
        tests.append(of_whole_run(comparison.verdict))
    return tests


def of_whole_run(reason: str) -> Test:
    """Make an error that belongs to no row."""
    return Test(WHOLE_RUN, Error, reason)


def write(path: Path, tests: Iterable[Test]) -> None:
    """Replace the file with these tests."""
    by_probe: dict[str, list[TestCase]] = defaultdict(list)
    for test in tests:
        element = _element(test)
        by_probe[element.classname].append(element)
    document = JUnitXml(NAME)
    for probe, elements in by_probe.items():
        suite = TestSuite(probe)
        suite.add_testcases(elements)
        document.add_testsuite(suite)
    document.update_statistics()
    with files.replacing(path) as draft:
        document.write(str(draft))


def _regressions(review: Review) -> dict[Key, list[str]]:
    """Say how each variant is worse than before, if that fails the run."""
    regressions: dict[Key, list[str]] = defaultdict(list)
    if review.fails_on_regression:
        for change in review.regressions.itertuples():
            regressions[change.probe, change.case, change.variant].append(change_wording.change(change))
    return regressions


def _of_row(row: Any, counts_against_run: bool, regressions: list[str]) -> Test:
    key = (row.probe, row.case, row.variant)
    command = wording.text(row.reproduce)
    worse = f"worse than before: {'; '.join(regressions)}"
    if row.status == "passed":
        return Test(key, Failure, worse, command) if regressions else Test(key)
    reason = f"{wording.text(row.failed_check) or row.status}: {wording.text(row.reason)}"
    if row.status == "failed":
        return Test(key, Failure, reason, command)
    if counts_against_run:
        return Test(key, Error, reason, command)
    if regressions:
        return Test(key, Failure, f"{worse}; {reason}", command)
    return Test(key, Skipped, reason, command)


def _of_difference(difference: Difference) -> Test:
    reason = f"{difference.verdict}: {'; '.join(comparison_wording.cells(difference))}"
    if not difference.objection:
        return Test(difference.key, Skipped if difference.verdict == UNCLEAR else None, reason)
    command = (difference.head or {}).get("reproduce") or ""
    kind = KIND_OF_EXIT_STATUS[difference.exit_status]
    return Test(difference.key, kind, reason, command, difference.objection.reason)


def _look_green(tests: list[Test]) -> bool:
    return not any(test.kind in (Failure, Error) for test in tests)


def _element(test: Test) -> TestCase:
    probe, case, variant = test.key
    element = TestCase(inert(f"{case} {variant}"), inert(probe))
    if test.kind:
        result = test.kind(inert(test.reason))
        result.text = _text(test)
        element.result = [result]
    return element


def _text(test: Test) -> str:
    """Give one line for a shell, which reproduces the test. It has the reason too, since GitLab shows only the text."""
    reason = inert("; ".join(filter(None, (test.reason, test.details))))
    if not test.command.startswith(RUN):
        return reason
    one_line = " ".join(reason.splitlines())
    return f"{NAME} check --reported {_quoted(one_line)} {inert(test.command.removeprefix(RUN))}"


def _quoted(text: str) -> str:
    """Quote a text for a shell. Double quotes keep its apostrophes readable, and are used wherever they are safe."""
    if "'" in text and not ACTIVE_IN_DOUBLE_QUOTES & set(text):
        return f'"{text}"'
    return shlex.quote(text)
