"""A run's files. Every row is there from the start as `not_run`, so a killed run shows what it never got to."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout

from tt_sceneseg.harness import evidence, standing
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.selection import narrowed
from tt_sceneseg.results.render import profile
from tt_sceneseg.results.store import schema, tables
from tt_sceneseg.results.store.rows import Row, Run, Status
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Measurement

ROWS_A_SAVE = 400  # a save rewrites the whole run, so a run of N times this many rows saves after every N cases
UNSAVED_S = 5  # or after this long
OF_THE_MACHINE = ["host", "device", "board_id", "pci_address", "arch", "grid", "firmware", "driver", "clock_mhz"]
OF_THE_MACHINE += ["ttnn_version", "sfpi_version", "torch_version"]


class Record:
    def __init__(self, agenda: Agenda, saved: Callable[[Job, list[Row]], None]) -> None:
        started = datetime.now(timezone.utc)
        share, self.root = agenda.share, agenda.options.root
        self.run_id = (
            share.run_id if share else agenda.options.resume or f"{started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        )
        self.folder = share.folder if share else self.root / "runs" / self.run_id
        self._tables = share.folder if share else self.root
        self._taken_from: dict[tuple[str, str], Path] = {}
        self._agenda, self._setting, self._tell_saved = agenda, agenda.setting, saved
        self._run = Run(run_id=self.run_id, started_at=started, backend=agenda.target.name)
        self._rows: dict[tuple[str, str], Row] = {}  # by job and variant
        self._flat: dict[tuple[str, str], dict[str, Any]] = {}
        self._attempts: dict[str, list[dict[str, Any]]] = {}  # by job
        self._extras: dict[tuple[str, type], pa.Field] = {}
        self._evidence: dict[tuple[str, str], Measurement] = {}  # not written yet
        self._finished: list[Job] = []  # since the last save
        self._unsaved, self._saved_at = 0, 0.0
        self._lock = FileLock(self.folder / ".lock")

    def __enter__(self) -> "Record":
        tables.create(self.root)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"run {self.run_id} is still going") from None
        for job in self._agenda.jobs:
            for row in standing.rows(job, []):
                self._set((str(job), row.variant), row)
        if self._agenda.options.resume:
            self._take_up()
        self._agenda.manifest.save(self.folder)
        self.save()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.learn({"run_complete": kind is None})
            if kind is None or not issubclass(kind, OSError):
                self.save()
        finally:
            self._lock.release()

    def learn(self, facts: Mapping[str, Any]) -> None:
        self._setting = self._setting.model_copy(update=facts)

    def left_of(self, job: Job) -> Job:
        """All of it, unless the run is resumed."""
        return narrowed(job, [row.variant for row in self.rows_of(job) if row.status == Status.NOT_RUN])

    def finish(self, job: Job, outcomes: Sequence[Outcome], stopped: str | None) -> list[Row]:
        self._finished.append(job)
        self.put(job, outcomes, stopped)
        return self.rows_of(job)

    def put(self, job: Job, outcomes: Sequence[Outcome], stopped: str | None = None) -> None:
        """Take in all that is known of a case."""
        for row in standing.rows(job, outcomes, stopped):
            if self._rows[key := (str(job), row.variant)].status == Status.NOT_RUN:  # a finished row is final
                self._set(key, row)
                if row.status != Status.NOT_RUN:
                    self._evidence[key] = standing.standing(job, row.variant, outcomes).measurement
        self._attempts[str(job)] = [self._relative(standing.attempt_row(each).model_dump()) for each in outcomes]
        self._unsaved += 1
        if self._unsaved * ROWS_A_SAVE >= len(self._rows) or time.monotonic() - self._saved_at > UNSAVED_S:
            self.save()

    def keep_profile(self, programs: list[dict[str, Any]]) -> None:
        profile.save(pd.DataFrame(programs), self.root / "runs" / self.run_id / schema.PROFILE_FILE)

    def save(self) -> None:
        """Rows come before evidence, which may not fit."""
        self._write()
        pending, self._evidence = self._evidence, {}
        kept = {key: evidence.keep(self.folder, "-".join(key), measurement) for key, measurement in pending.items()}
        for key, paths in kept.items():
            self._flat[key] |= self._relative({column: str(path) for column, path in paths.items()})
        if any(kept.values()):
            self._write()
        self._unsaved, self._saved_at = 0, time.monotonic()
        finished, self._finished = self._finished, []
        for job in finished:
            self._tell_saved(job, self.rows_of(job))

    def rows_of(self, job: Job) -> list[Row]:
        return [self._rows[str(job), variant] for variant in job.promises]

    def _write(self) -> None:
        run, setting = self._run.model_dump(), self._setting.model_dump()
        cases = [run | setting | row for row in self._flat.values()]
        tables.save(self._tables, "cases", self.run_id, cases, list(dict.fromkeys(self._extras.values())))
        tables.save(
            self._tables, "attempts", self.run_id, [row | run for rows in self._attempts.values() for row in rows]
        )

    def _set(self, key: tuple[str, str], row: Row) -> None:
        self._rows[key], self._flat[key] = row, self._relative(schema.flat(row))
        for name, value in row.extras.items():
            if (name, type(value)) not in self._extras:
                self._extras[name, type(value)] = tables.extra_column(self.root, name, value)
            self._flat[key][self._extras[name, type(value)].name] = value

    def _relative(self, row: dict[str, Any]) -> dict[str, Any]:
        paths = {name: Path(row[name]) for name in ("evidence", "picture") if row.get(name)}
        return row | {name: str(path.relative_to(self.root)) for name, path in paths.items() if path.is_absolute()}

    def take_share(self, folder: Path, jobs: Sequence[Job]) -> None:
        """What another card has finished of these jobs so far."""
        unfinished = [job for job in jobs if self.left_of(job).promises]
        self._take(folder)
        self._finished += [job for job in unfinished if not self.left_of(job).promises]
        self.save()

    def _take_up(self) -> None:
        first = tables.rows_of(self.root, "cases", self.run_id)[0]
        self._run = self._run.model_copy(update={"started_at": first["started_at"]})
        self.learn({name: first[name] for name in ("arch", "grid", "scheduled")})
        self._take(self.root)

    def _take(self, root: Path) -> None:
        """Each row keeps the machine that measured it. Its evidence may come in a later version of the same table."""
        self._attempts[str(root)] = tables.rows_of(root, "attempts", self.run_id)
        for stored in tables.rows_of(root, "cases", self.run_id):
            row, key = schema.nested(stored), (f"{stored['probe']} {stored['case']}", stored["variant"])
            if row.status != Status.NOT_RUN and (
                self._rows[key].status == Status.NOT_RUN or self._taken_from.get(key) == root
            ):
                self._set(key, row)
                self._flat[key] |= {name: stored[name] for name in OF_THE_MACHINE}
                self._taken_from[key] = root
