"""One night over several cards: hand out shares, take in their rows, and pass on what a lost card has left."""

import math
import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tt_sceneseg.hardware.target import target_named
from tt_sceneseg.harness import homes, standing
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.record import Record
from tt_sceneseg.harness.runner import Hooks
from tt_sceneseg.harness.share import Share
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import Status
from tt_sceneseg.worker.messages import Job

SILENCE_VARIABLE, SILENCE_S = "TT_SCENESEG_SILENCE_SECONDS", 60
STARTING = 5  # times the silence that is allowed, before a share's first pulse
POLL_S = 0.2

# Starts a share. What it returns gives None while that is under way, and then its error, or "" if it had none.
Launch = Callable[[Share], Callable[[], str | None]]


@dataclass
class _Going:
    share: Share
    jobs: Sequence[Job]
    ending: Callable[[], str | None]
    pulse: str | None = None
    heard_at: float = field(default_factory=time.monotonic)
    saved: tuple[int, ...] = ()

    def has_news(self) -> bool:
        before, tables = self.saved, sorted(self.share.folder.glob("*/[!.]*.parquet"))
        self.saved = tuple(path.stat().st_mtime_ns for path in tables)
        return self.saved != before

    def ended(self) -> str | None:
        """A share on this host ends when its thread does. One on another host also ends by falling silent."""
        if (pulse := self.share.last_pulse()) != self.pulse:
            self.pulse, self.heard_at = pulse, time.monotonic()
        patience = math.inf if self.share.board.isdigit() else float(os.environ.get(SILENCE_VARIABLE) or SILENCE_S)
        silent_s = time.monotonic() - self.heard_at
        if self.pulse is None and silent_s > STARTING * patience:
            return f"no Prefect worker took up its share in {silent_s:.0f} s"
        if self.pulse is not None and silent_s > patience:
            return f"it has been silent for {silent_s:.0f} s"
        return self.ending()


def run_split(agenda: Agenda, hooks: Hooks, launch: Launch) -> str:
    """Returns the run's id."""
    with Record(agenda, hooks.saved) as record:
        hooks.started(record.run_id)
        split = _Split(agenda, record, hooks.say, launch)
        try:
            while split.hand_out():
                while not split.take_in():
                    time.sleep(POLL_S)
        finally:
            for each in split.going.values():
                each.share.revoke()
    return record.run_id


class _Split:
    def __init__(self, agenda: Agenda, record: Record, say: Callable[[str], None], launch: Launch) -> None:
        self._agenda, self._record, self._say, self._launch = agenda, record, say, launch
        self._alive = {_lasting_name(agenda, board): board for board in agenda.options.boards}
        self._homes = homes.remembered(record.root, agenda.jobs, self._alive)
        self._waiting = [job for job in agenda.jobs if record.left_of(job).promises]
        self._losses: list[str] = []
        self.going: dict[str, _Going] = {}  # by board

    def hand_out(self) -> bool:
        """Give each idle board those of its cases that may run now. Returns whether any share is under way."""
        shares: dict[str, list[Job]] = {}
        open_jobs = [*self._waiting, *(job for each in self.going.values() for job in each.jobs)]
        gated = {job.probe.name for job in open_jobs if job.smallest and self._record.left_of(job).promises}
        held_back, waiting = self._held_back(), []
        for job in self._waiting:
            if not self._alive:
                self._record.finish(job, [], f"every device is lost: {'; '.join(self._losses)}")
            elif not job.smallest and job.probe.name in held_back:
                self._record.finish(job, [], held_back[job.probe.name])
            elif (board := self._board_of(job)) in self.going or (not job.smallest and job.probe.name in gated):
                waiting.append(job)
            else:
                shares.setdefault(board, []).append(job)
        self._waiting = waiting
        for board, jobs in shares.items():
            share = self._share(self._alive[board], jobs)
            share.save()
            self.going[board] = _Going(share, jobs, self._launch(share))
        return bool(self.going)

    def take_in(self) -> bool:
        """Returns whether anything has happened."""
        happened = False
        for board, each in list(self.going.items()):
            ending = each.ended()  # before its rows are read, or the last of them could be missed
            if each.has_news():
                self._record.take_share(each.share.folder, each.jobs)
                happened = True
            if ending is not None:
                each.share.revoke()
                del self.going[board]
                if left := [job for job in each.jobs if self._record.left_of(job).promises]:
                    self._lose(board, ending or _why_unfinished(each.share), left)
                happened = True
        return happened

    def _lose(self, board: str, cause: str, left: Sequence[Job]) -> None:
        self._losses.append(f"{self._alive.pop(board)}: {cause}")
        self._say(f"Lost device {self._losses[-1]}." + " The others take over its cases." * bool(self._alive))
        names = {str(job) for job in (*self._waiting, *left)}
        self._waiting = [job for job in self._agenda.jobs if str(job) in names]

    def _board_of(self, job: Job) -> str:
        home = self._homes[str(job)]
        return home if home in self._alive else homes.ranked(str(job), self._alive)[0]

    def _held_back(self) -> dict[str, str]:
        smallest = (job for job in self._agenda.jobs if job.smallest)
        return {job.probe.name: why for job in smallest if (why := standing.holds_back(self._record.rows_of(job)))}

    def _share(self, board: str, jobs: Sequence[Job]) -> Share:
        agenda, variants = self._agenda, {str(job): list(self._record.left_of(job).promises) for job in jobs}
        of_network = [job for job in agenda.jobs if job.probe.name == "network"]
        return Share(
            run_id=self._record.run_id,
            folder=self._record.folder / "shares" / f"{board.replace(':', '-')}-{uuid.uuid4().hex[:6]}",
            board=board,
            options=agenda.options,
            variants=variants,
            fingerprint=agenda.narrowed(variants).manifest.fingerprint,
            profiles=agenda.profiles and str(of_network[-1]) in variants,
        )


def _lasting_name(agenda: Agenda, board: str) -> str:
    """A card's number can change, so here it goes by its serial number."""
    if board.isdigit() and (target := target_named(agenda.target.name, int(board)).located()).address:
        return str(target.identity()["board_id"])
    return board


def _why_unfinished(share: Share) -> str:
    rows = tables.rows_of(share.folder, "cases", share.run_id)
    return next((row["reason"] for row in rows if row["status"] == Status.NOT_RUN), "it ended with no rows")
