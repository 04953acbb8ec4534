"""One night over several cards: hand out shares, take in their rows, and pass on what a lost card has left."""

import math
import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tt_sceneseg.hardware.target import target_named
from tt_sceneseg.harness import homes
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.holding_back import holds_back
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.runner import Hooks
from tt_sceneseg.harness.share import Share
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import Status
from tt_sceneseg.worker.messages import Job

SILENCE_VARIABLE = "TT_SCENESEG_SILENCE_SECONDS"
SILENCE_S = 60
STARTING = 5  # times the silence that is allowed, before a share's first pulse
POLL_S = 0.2

# Gives None while a share is under way. After that it gives the share's error, or "" if it had none.
Ending = Callable[[], str | None]
Launch = Callable[[Share], Ending]  # starts a share


def run_split(agenda: Agenda, hooks: Hooks, launch: Launch) -> str:
    """Run the agenda on all of its devices, and return the run's id."""
    with Record(agenda, hooks.saved) as record:
        hooks.started(record.run_id)
        split = _Split(agenda, record, hooks.say, launch)
        try:
            while split.hand_out():
                while not split.take_in():
                    time.sleep(POLL_S)
        finally:
            split.revoke_all()
    return record.run_id


@dataclass
class _UnderWay:
    """A share that has been launched, and what was last heard of it."""

    share: Share
    jobs: Sequence[Job]
    ending: Ending
    pulse: str | None = None
    heard_at: float = field(default_factory=time.monotonic)
    table_times: tuple[int, ...] = ()  # when its tables were last written

    def has_news(self) -> bool:
        """Whether it has saved since this was last asked."""
        before = self.table_times
        paths = sorted(self.share.folder.glob("*/[!.]*.parquet"))
        self.table_times = tuple(path.stat().st_mtime_ns for path in paths)
        return self.table_times != before

    def ended(self) -> str | None:
        """As `Ending`. A share on this host ends when its thread does. One on another also ends by falling silent."""
        pulse = self.share.last_pulse()
        if pulse != self.pulse:
            self.pulse = pulse
            self.heard_at = time.monotonic()
        is_on_this_host = self.share.board.isdigit()
        allowed_s = math.inf if is_on_this_host else float(os.environ.get(SILENCE_VARIABLE) or SILENCE_S)
        silent_s = time.monotonic() - self.heard_at
        if self.pulse is None and silent_s > STARTING * allowed_s:
            return f"no Prefect worker took up its share in {silent_s:.0f} s"
        if self.pulse is not None and silent_s > allowed_s:
            return f"it has been silent for {silent_s:.0f} s"
        return self.ending()


class _Split:
    """The state of a split night. A board goes by its lasting name here, and by its N or HOST:N in a share."""

    def __init__(self, agenda: Agenda, record: Record, say: Callable[[str], None], launch: Launch) -> None:
        self._agenda = agenda
        self._record = record
        self._say = say
        self._launch = launch
        self._alive = {_lasting_name(agenda, board): board for board in agenda.options.boards}
        self._homes = homes.remembered(record.root, agenda.jobs, self._alive)
        self._waiting = [job for job in agenda.jobs if record.is_open(job)]
        self._losses: list[str] = []
        self._under_way: dict[str, _UnderWay] = {}  # by board

    def hand_out(self) -> bool:
        """Give each idle board those of its cases that may run now. Returns whether any share is under way."""
        self._finish_the_hopeless()
        unproven = self._probes_with_smallest_cases_left()
        jobs_by_board: dict[str, list[Job]] = {}
        still_waiting = []
        for job in self._waiting:
            board = self._board_of(job)
            if board in self._under_way or (job.probe.name in unproven and not job.smallest):
                still_waiting.append(job)
            else:
                jobs_by_board.setdefault(board, []).append(job)
        self._waiting = still_waiting
        for board, jobs in jobs_by_board.items():
            share = self._share(self._alive[board], jobs)
            share.save()
            self._under_way[board] = _UnderWay(share, jobs, self._launch(share))
        return bool(self._under_way)

    def take_in(self) -> bool:
        """Take in new rows, and the shares that have ended. Returns whether there was either."""
        happened = False
        for board, under_way in list(self._under_way.items()):
            ending = under_way.ended()  # before its rows are read, or the last of them could be missed
            if under_way.has_news():
                self._record.take_share(under_way.share.folder, under_way.jobs)
                happened = True
            if ending is not None:
                self._close(board, ending)
                happened = True
        return happened

    def revoke_all(self) -> None:
        for under_way in self._under_way.values():
            under_way.share.revoke()

    def _finish_the_hopeless(self) -> None:
        """Finish the waiting jobs that will never run, each with the reason."""
        held_back = {}
        for job in self._agenda.jobs:
            if job.smallest and (reason := holds_back(self._record.rows_of(job))):
                held_back[job.probe.name] = reason
        still_waiting = []
        for job in self._waiting:
            if not self._alive:
                self._record.finish(job, [], f"every device is lost: {'; '.join(self._losses)}")
            elif job.probe.name in held_back and not job.smallest:
                self._record.finish(job, [], held_back[job.probe.name])
            else:
                still_waiting.append(job)
        self._waiting = still_waiting

    def _probes_with_smallest_cases_left(self) -> set[str]:
        jobs = list(self._waiting)
        for under_way in self._under_way.values():
            jobs += under_way.jobs
        return {job.probe.name for job in jobs if job.smallest and self._record.is_open(job)}

    def _close(self, board: str, ending: str) -> None:
        """Close the board's share. If it has left anything undone, the board is lost, and those jobs wait again."""
        under_way = self._under_way.pop(board)
        under_way.share.revoke()
        jobs = [job for job in under_way.jobs if self._record.is_open(job)]
        if not jobs:
            return
        self._losses.append(f"{self._alive.pop(board)}: {ending or _why_unfinished(under_way.share)}")
        sequel = " The others take over its cases." if self._alive else ""
        self._say(f"Lost device {self._losses[-1]}.{sequel}")
        names = {str(job) for job in (*self._waiting, *jobs)}
        self._waiting = [job for job in self._agenda.jobs if str(job) in names]

    def _board_of(self, job: Job) -> str:
        home = self._homes[str(job)]
        return home if home in self._alive else homes.ranked(str(job), self._alive)[0]

    def _share(self, board: str, jobs: Sequence[Job]) -> Share:
        agenda = self._agenda
        variants = {str(job): list(self._record.left_of(job).promises) for job in jobs}
        return Share(
            run_id=self._record.run_id,
            folder=self._record.folder / "shares" / f"{board.replace(':', '-')}-{uuid.uuid4().hex[:6]}",
            board=board,
            options=agenda.options,
            variants=variants,
            fingerprint=agenda.narrowed(variants).manifest.fingerprint,
        )


def _lasting_name(agenda: Agenda, board: str) -> str:
    """A card's number can change, so a card of this host goes by its serial number."""
    if not board.isdigit():
        return board
    target = target_named(agenda.target.name, int(board)).located()
    return str(target.identity()["board_id"]) if target.address else board


def _why_unfinished(share: Share) -> str:
    rows = tables.rows_of(share.folder, "cases", share.run_id)
    return next((row["reason"] for row in rows if row["status"] == Status.NOT_RUN), "it ended with no rows")
