"""The state of a run between its tasks: what has been measured, what may still run, and each attempt's record."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any, Literal

from tt_sceneseg.harness import judge
from tt_sceneseg.harness.ledger import Ledger
from tt_sceneseg.harness.measure import Measurement
from tt_sceneseg.harness.plan import Job, Plan
from tt_sceneseg.harness.rig import Rig
from tt_sceneseg.harness.wire import Request
from tt_sceneseg.harness.worker_process import Fault

Step = Literal["watcher", "execute", "timing"]
STATUS = {"hang": "hung", "crash": "crashed", "error": "crashed", "unsupported": "unsupported"}  # the rest is not_run


class Night:
    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self.plan, self.say, self.ledger = plan, say, Ledger(plan)
        self._results: dict[str, dict[str, Measurement]] = defaultdict(dict)  # by job, then variant
        self._faults: dict[str, dict[str, Fault]] = defaultdict(dict)
        self._times: dict[str, dict[str, list[float]]] = {}
        self._tries: Counter[tuple[str, Step, str | None]] = Counter()
        self._blocked: dict[str, str] = {}  # why a probe's other cases may not run

    def __enter__(self) -> "Night":
        plan, ledger = self.plan, self.ledger
        ledger.save()
        self.rig = Rig(
            plan.backend, plan.options.device, ledger.folder, plan.options.timeout, f"run {ledger.run_id}", self.say
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.rig.close(gently=kind is None)
        if kind is None:
            self.ledger.shared["run_complete"] = True
            self.ledger.save()

    def to_run(self, job: Job) -> list[str]:
        """The variants that may still be tried. A wrong result is final, and so is a fault after its last retry."""
        if self.rig.lost or (job.probe.name in self._blocked and not job.smallest):
            return []
        results, faults = self._results[str(job)], self._faults[str(job)]
        return [
            name
            for name in job.case.promises()
            if name not in faults and not (name in results and results[name].problems)
        ]

    def attempt(self, job: Job, step: Step, variant: str | None = None) -> None:
        """One try at one step. If it does not pass, the device is made ready for the next, and a Fault is raised."""
        variants = (variant,) if variant else tuple(self.to_run(job))
        self._tries[str(job), step, variant] += 1
        record: dict[str, Any] = {"probe": job.probe.name, "case": job.case.id, "variant": variant, "step": step}
        record |= {"attempt": self._tries[str(job), step, variant], "watcher": step == "watcher"}
        record |= {"attempt_started_at": datetime.now(timezone.utc), "outcome": "passed"}
        for name in variants:
            row = self.ledger.row(job, name)
            row["attempts"] = max(row["attempts"], 1) + (record["attempt"] > 1)
        started = time.monotonic()
        try:
            answer = self.rig.ask(
                Request(step, self.plan.context, job.probe, job.case.id, variants), self.plan.seconds(job, step)
            )
            self._take(job, step, variant, answer)
        except Fault as fault:
            record |= {
                "outcome": fault.kind,
                "stage": fault.stage,
                "reason": fault.reason,
                "duration_s": time.monotonic() - started,
            }
            self.ledger.attempts.append(record | {"evidence": self.ledger.relative(fault.evidence)})
            self.say(f"{job} {variant or step}: {fault.kind.replace('_', ' ')}: {fault}")
            if fault.worth_retrying:
                self.ledger.save()  # first, because a reset can freeze the host
            self.ledger.attempts[-1]["recovery"] = self.rig.recover(fault)
            raise
        self.ledger.attempts.append(record | {"duration_s": time.monotonic() - started})

    def _take(self, job: Job, step: Step, variant: str | None, answer: Any) -> None:
        self.ledger.shared |= self.rig.facts
        if variant is None:
            self._times[str(job)] = answer
            return
        results = self._results[str(job)]
        judge.against_stock(
            answer, job.case.promises()[variant], answer if variant == "stock" else results.get("stock")
        )
        if step == "execute" or answer.problems or variant == "stock":
            results[variant] = answer
        if answer.problems:
            raise Fault("wrong_result", "{failed_check}: {reason}".format(**judge.verdict(answer)))

    def give_up(self, job: Job, step: Step, variant: str | None, fault: Fault) -> None:
        """After the last attempt at a step."""
        if step == "timing" and fault.kind == "unsupported" and fault.evidence is None:
            return  # this backend has no traces, so the time stays null
        if fault.kind != "wrong_result":
            for name in [variant] if variant else list(self._results[str(job)]):
                self._faults[str(job)].setdefault(name, fault)
        if job.smallest and fault.kind != "unsupported":
            cause = f"{job.case.id} {variant or step}: {fault.kind.replace('_', ' ')}"
            self._blocked.setdefault(job.probe.name, f"the probe's smallest cases did not pass ({cause})")

    def finish(self, job: Job) -> list[dict[str, Any]]:
        """Turn what is known of a case into its rows, and save them."""
        results, faults, times = self._results[str(job)], self._faults[str(job)], self._times.get(str(job), {})
        rows = []
        for variant, promise in job.case.promises().items():
            row, result, fault = self.ledger.row(job, variant), results.get(variant), faults.get(variant)
            if result and variant in times:
                judge.add_times(result, promise, variant, times, self.plan.backend)
            row |= result.columns if result else {}
            if result and (result.problems or not (fault or (self.rig.lost and variant not in times))):
                row |= judge.verdict(result) | self.ledger.keep_files(job, variant, result)
            elif fault:
                row |= {
                    "status": STATUS.get(fault.kind, "not_run"),
                    "reason": str(fault),
                    "evidence": self.ledger.relative(fault.evidence),
                }
            else:
                row["reason"] = self.rig.lost or self._blocked[job.probe.name]
            rows.append(row)
        self.ledger.save()
        del self._results[str(job)]
        return rows
