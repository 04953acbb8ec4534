"""What `sanitize` has found, as lines for the terminal, as JUnit's tests, and as an exit status."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from junitparser import Error, Failure, Skipped

from tt_sceneseg.results.analysis.verdict import FAILED, NOT_ALL_MEASURED
from tt_sceneseg.results.render import junit
from tt_sceneseg.results.render.wording import counted
from tt_sceneseg.sanitize.command import CommandRun
from tt_sceneseg.sanitize.journal import Checked, FoundRace, Origin

KINDS_SHOWN = 10  # of launch, with their time


class Told(NamedTuple):
    """A race, with every launch that had it."""

    race: FoundRace
    origins: list[Origin]

    def lines(self) -> Iterator[str]:
        first, *others = self.origins
        yield self.race.message
        yield from (f"  {line}" for line in self.race.lines)
        yield f"  launched at {first}" + (f", and {counted(len(others), 'time')} more" if others else "")


class Summary:
    """Tells each race once, however many launches and tests had it."""

    def __init__(self, command_run: CommandRun) -> None:
        self._command_run = command_run
        self._launches = list(command_run.checked)
        run = command_run.cut_short
        if run and run.delays:  # the same launch had just run to its end with no delay
            ending = "hangs" if command_run.status is None else "crashes"
            race = FoundRace(ending, f"the launch {ending} when {run.delays}, so a barrier or a wait is missing")
            self._launches.append(Checked(run.origin, [race]))

        self._races: dict[str, Told] = {}
        for launch in self._launches:
            for race in launch.races:
                self._races.setdefault(race.identity, Told(race, [])).origins.append(launch.origin)

    @property
    def exit_status(self) -> int:
        if self._races:
            return FAILED
        return NOT_ALL_MEASURED if self._command_run.status is None else self._command_run.status

    def lines(self) -> Iterator[str]:
        yield from self._work()
        for told in self._races.values():
            message, *details = told.lines()
            yield f"Race: {message}"
            yield from details
        gaps: dict[str, list[Origin]] = defaultdict(list)
        for launch in self._launches:
            if launch.gap:
                gaps[launch.gap].append(launch.origin)
        for gap, origins in gaps.items():
            yield f"Not followed, {counted(len(origins), 'launch', 'launches')}: {gap}"
            yield f"  first launched at {origins[0]}"
        yield from filter(None, [self._ending()])
        yield self.verdict

    @property
    def verdict(self) -> str:
        if not self._launches:
            return "sanitize: no launch of ttnn.generic_op has ended, so nothing was checked."
        launches = counted(len(self._launches), "launch", "launches")
        races = counted(len(self._races), "race") if self._races else "no race"
        unfollowed = sum(bool(launch.gap) for launch in self._launches)
        return f"sanitize: {races} in {launches}; {unfollowed} could not be followed."

    def tests(self) -> list[junit.Test]:
        """Make a failure of each race, and one test of each other line of Python that launches."""
        tests = []
        for number, told in enumerate(self._races.values(), 1):
            message, *details = told.lines()
            origin = told.origins[0]
            tests.append(
                junit.Test((origin.test, f"race {number} at", origin.call), Failure, message, "\n".join(details))
            )
        with_a_failure = {told.origins[0] for told in self._races.values()}
        for origin, launches in self._by_origin().items():
            if origin in with_a_failure:
                continue
            reasons = [launch.gap for launch in launches if launch.gap]
            reasons += ["it has a race that another test tells" for launch in launches if launch.races]
            key = (origin.test, "launch at", origin.call)
            tests.append(junit.Test(key, Skipped, reasons[0]) if reasons else junit.Test(key))
        if ending := self._ending():
            tests.append(junit.Test(junit.WHOLE_RUN, Error, ending))
        return tests or [junit.Test(junit.WHOLE_RUN, Skipped, self.verdict)]

    def _by_origin(self) -> dict[Origin, list[Checked]]:
        by_origin = defaultdict(list)
        for launch in self._launches:
            by_origin[launch.origin].append(launch)
        return by_origin

    def kinds(self) -> list[list[Checked]]:
        """Group the launches that come from one line of Python and do the same work. The commonest come first."""
        kinds = defaultdict(list)
        for launch in self._launches:
            if launch.work:
                kinds[launch.origin.call, launch.work].append(launch)
        return sorted(kinds.values(), key=len, reverse=True)

    def _work(self) -> Iterator[str]:
        """Yield the time and the counted work of the commonest kinds of launch."""
        kinds = self.kinds()
        for first, *others in kinds[:KINDS_SHOWN]:
            time, *details = first.sentences
            again = f", and {counted(len(others), 'time')} more" if others else ""
            yield f"Launched at {first.origin.call}{again}: {time}."
            yield f"  It does {first.work}."
            yield from (f"  {detail}." for detail in details)
        if len(kinds) > KINDS_SHOWN:
            yield f"{len(kinds) - KINDS_SHOWN} more kinds of launch are not shown. `--timeline` writes a file for each."

    def _ending(self) -> str | None:
        """Say how the command ended, unless it ended well."""
        command_run = self._command_run
        where = f" in the launch at {command_run.cut_short.origin}" if command_run.cut_short else ""
        if command_run.was_stopped:
            return "The command was stopped."
        if command_run.status is None:
            sentence = f"The device hung{where}, and the command was ended"
            sentence += f": {command_run.stuck_cores}." if command_run.stuck_cores else "."
        elif command_run.status:
            sentence = f"The command exited with status {command_run.status}{where}."
        else:
            return None
        return f"{sentence} Recovery: {command_run.recovery}." if command_run.recovery else sentence
