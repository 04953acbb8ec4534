"""What is not worth trying, given what has gone wrong so far. What is held back is never a pass."""

from collections import Counter
from collections.abc import Sequence

from tt_sceneseg.contract.promise import method_of
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.rows import settings_beside
from tt_sceneseg.results.store.rows import Row, Status
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Job, Step

Code = tuple[str, str, str]  # a probe, a class of its cases, and a method of that class or one setting of it


def holds_back(smallest: Sequence[Row]) -> str | None:
    """Why a probe's larger cases may not run, given the rows of a smallest one."""
    for row in smallest:
        if _is_alarming(row, smallest):
            return f"the probe's smallest cases did not pass ({row.case} {row.variant}: {row.status})"
    return None


def _is_alarming(row: Row, rows: Sequence[Row]) -> bool:
    """Being slow is no reason to stop. Neither is one setting of a sweep that is too coarse, or does not compile."""
    another_passed = any(setting.status == Status.PASSED for setting in settings_beside(row, rows))
    if row.status == Status.ERROR:
        return row.blame == Blame.KERNEL.value and not another_passed
    if row.failed_check in ("accuracy", "stock_ratio"):
        return not another_passed
    if row.failed_check == "faster":
        return False
    return row.status in (Status.FAILED, Status.HUNG, Status.CRASHED)


class CompileErrors:
    """Keeps one mistake in the C++ from being compiled again for every setting and case.

    An error may belong to one setting or one shape. So after the first, a sweep's last setting is tried, which differs
    from its first in every parameter. A method or a setting that has given the same error twice, and has never
    compiled, is given up. A failed static assertion never counts, since it is there to depend on the constants.
    """

    def __init__(self) -> None:
        self._errors: dict[Code, Counter[str]] = {}
        self._compiled: set[Code] = set()

    def learn(self, outcome: Outcome) -> None:
        if outcome.request.step is Step.TIMING:
            return
        codes = _codes_of(outcome.request.job, outcome.request.variants[0])
        fault = outcome.fault
        if outcome.measurement.findings:
            self._compiled.update(codes)
        elif fault and fault.kind is FaultKind.COMPILE_ERROR and "static assert" not in fault.reason:
            for code in codes:
                self._errors.setdefault(code, Counter())[fault.reason] += 1

    def worth_trying(self, job: Job) -> list[str]:
        """The job's variants that have not been given up. Those in doubt come last, and in reverse."""
        variants = [variant for variant in job.promises if not self._certain_error(job, variant)]
        in_doubt = [variant for variant in variants if self._errors_of(job, variant)]
        return [variant for variant in variants if variant not in in_doubt] + in_doubt[::-1]

    def presumed(self, job: Job) -> dict[str, Fault]:
        """The error of each variant that has been given up."""
        faults = {}
        for variant in job.promises:
            if error := self._certain_error(job, variant):
                activity = Activity("not compiled again", Blame.KERNEL, variant)
                faults[variant] = Fault(FaultKind.COMPILE_ERROR, error, activity)
        return faults

    def _errors_of(self, job: Job, variant: str) -> Counter[str]:
        """The errors of the variant's method, or else of its own setting, whichever has never compiled."""
        for code in _codes_of(job, variant):
            if code not in self._compiled:
                return self._errors.get(code, Counter())
        return Counter()

    def _certain_error(self, job: Job, variant: str) -> str | None:
        return next((error for error, count in self._errors_of(job, variant).items() if count > 1), None)


def _codes_of(job: Job, variant: str) -> list[Code]:
    """The variant's method, and then its setting if it is one."""
    names = dict.fromkeys([method_of(variant), variant])
    return [(job.probe.name, job.case_class, name) for name in names]
