"""Results as JUnit XML: a suite for each probe, and a test for each variant of a case."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite
from junitparser.junitparser import FinalResult

from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.analysis.comparison import ONLY_BASE, UNCLEAR, WORSE, Comparison, Key
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording, comparison_wording, wording
from tt_sceneseg.system import files
from tt_sceneseg.system.text import inert

Test = tuple[Key, type[FinalResult] | None, str, str]  # and its message, and the details


def of_run(review: Review) -> Iterator[Test]:
    against = verdict.against(review.run).index
    worse: dict[Key, list[str]] = {}
    for change in review.regressions.itertuples() if review.fails_on_regression else ():
        worse.setdefault((change.probe, change.case, change.variant), []).append(change_wording.change(change))
    for row in review.run.itertuples():
        key, command = (row.probe, row.case, row.variant), wording.text(row.reproduce)
        changes, reason = (
            worse.pop(key, None),
            f"{wording.text(row.failed_check) or row.status}: {wording.text(row.reason)}",
        )
        if row.status != "passed":
            yield (
                key,
                Failure if row.status == "failed" else Error if row.Index in against else Skipped,
                reason,
                command,
            )
        else:
            yield key, Failure if changes else None, f"worse than before: {'; '.join(changes or [])}", command
    for key, gone in worse.items():
        yield key, Failure, "; ".join(gone), ""


def of_comparison(comparison: Comparison) -> Iterator[Test]:
    for each in comparison.differences:
        head = each.head or {}
        kind = {WORSE: Failure, UNCLEAR: Skipped, ONLY_BASE: Skipped}.get(each.verdict)
        message = f"{each.verdict}: {'; '.join(filter(None, comparison_wording.cells(each)))}"
        details = "\n".join(filter(None, (head.get("reason"), head.get("reproduce"))))
        yield each.key, Error if head.get("status") == "not_run" else kind, message, details


def write(path: Path, tests: Iterable[Test]) -> None:
    suites: dict[str, list[TestCase]] = {}
    for (probe, case, variant), kind, message, details in tests:
        test = TestCase(inert(f"{case} {variant}"), inert(probe))
        if kind:
            result = kind(inert(message))
            result.text = inert(details)
            test.result = [result]
        suites.setdefault(inert(probe), []).append(test)
    report = JUnitXml("tt-sceneseg")
    for probe, cases in suites.items():
        suite = TestSuite(probe)
        suite.add_testcases(cases)
        report.add_testsuite(suite)
    report.update_statistics()
    with files.replacing(path) as draft:
        report.write(str(draft))
