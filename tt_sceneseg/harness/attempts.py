"""Makes the attempts at one step of a case, with their retries and the hang protocol."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tt_sceneseg.harness.holding_back import CompileErrors
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.standing import against_stock, next_request
from tt_sceneseg.harness.supervisor import Supervisor
from tt_sceneseg.harness.trail import Trail
from tt_sceneseg.worker.messages import Job, Request, Step

Note = Callable[[Sequence[Outcome]], None]  # tells the record of a job's outcomes so far
Wrapper = Callable[[Request, Callable[[], Outcome]], Outcome]  # makes the call that it is given


class Attempts:
    """Asks the worker, keeps the record up to date, and has the device recovered after a fault."""

    def __init__(self, supervisor: Supervisor, record: Record, say: Callable[[str], None], wrapper: Wrapper) -> None:
        self.trail = Trail()
        self.compile_errors = CompileErrors()
        self._supervisor = supervisor
        self._record = record
        self._say = say
        self._wrapper = wrapper

    def take_step(
        self, job: Job, step: Step, outcomes: list[Outcome], note: Note, variants: Sequence[str] | None = None
    ) -> None:
        """Try the step until every variant is past it or given up, and add to `outcomes`.

        `variants` are those that may be tried. By default they are those that a compile error has not ruled out.
        """
        while not self._supervisor.lost:
            allowed = self.compile_errors.worth_trying(job) if variants is None else variants
            request = next_request(job, step, outcomes, allowed)
            if request is None:
                return
            outcome = self._attempt(request, outcomes, note)
            outcomes.append(outcome)
            self.trail.add(outcome, self._supervisor.workers_started)
            self.compile_errors.learn(outcome)
            self._record.learn(self._supervisor.facts)
            note(outcomes)
            if outcome.passed:
                continue
            self._say(f"{job} {outcome.variant or step.value}: {outcome.word.replace('_', ' ')}: {outcome.reason}")
            self._record.save()  # before any reset, which can freeze the host
            if outcome.fault and outcome.fault.may_have_harmed_the_device:
                outcomes[-1] = replace(outcome, recovery=self._supervisor.recover(outcome.fault))
                note(outcomes)

    def _attempt(self, request: Request, earlier: Sequence[Outcome], note: Note) -> Outcome:
        """Make one attempt. A wrong result is saved at once, since the attempt may hang and the run be killed."""
        is_saved = False

        def save_if_wrong(so_far: Outcome) -> None:
            nonlocal is_saved
            so_far = against_stock(so_far, earlier)
            if so_far.measurement.problems and not is_saved:
                note([*earlier, so_far])
                self._record.save()
                is_saved = True

        def attempt() -> Outcome:
            return against_stock(self._supervisor.attempt(request, save_if_wrong), earlier)

        return self._wrapper(request, attempt)
