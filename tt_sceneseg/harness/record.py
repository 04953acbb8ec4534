"""A run's files. Every row is there from the start as `not_run`, so a killed run shows what it never got to."""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout

from tt_sceneseg.harness import evidence, restoring, rows, scan_rows
from tt_sceneseg.harness.agenda import Agenda
from tt_sceneseg.harness.outcome import Outcome
from tt_sceneseg.harness.reproducing import Rerun
from tt_sceneseg.harness.selection import narrowed
from tt_sceneseg.harness.standing import standing_of
from tt_sceneseg.results.analysis import sweeps
from tt_sceneseg.results.render import profile
from tt_sceneseg.results.store import schema, tables
from tt_sceneseg.results.store.rows import Row, Run, Status
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.messages import Job, Measurement

Key = tuple[str, str]  # the name of a job, and a variant
Flat = dict[str, Any]  # a row by column, as it is stored

ROWS_A_SAVE = 400  # a save rewrites the whole run, so a run of N times this many rows saves after every N cases
UNSAVED_S = 5  # nothing stays unsaved for much longer than this
OF_THE_MACHINE = [
    *("host", "device", "board_id", "pci_address", "arch", "grid", "firmware", "driver", "clock_mhz"),
    *("ttnn_version", "sfpi_version", "torch_version"),
]


class Record:
    """Keeps the rows and attempts of a run, or of one card's share of it, and saves them as they come.

    A row that has a result can be replaced only from where it came: this process, a share, or the run before it was
    resumed. So a finished row is final, but for its command, which may still become shorter.
    """

    def __init__(self, agenda: Agenda, saved: Callable[[Job, list[Row]], None]) -> None:
        """`saved` is told of each finished case once its rows are on the disk."""
        started = datetime.now(timezone.utc)
        self.root = agenda.options.root
        if agenda.share:
            self.run_id = agenda.share.run_id
            self.folder = agenda.share.folder
            self._tables_root = agenda.share.folder
        else:
            self.run_id = agenda.options.resume or f"{started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
            self.folder = self.root / "runs" / self.run_id
            self._tables_root = self.root
        self.agenda = agenda
        self._tell_saved = saved
        self._lock = FileLock(self.folder / ".lock")

        self._run = Run(run_id=self.run_id, started_at=started, backend=agenda.target.name)
        self._setting = agenda.setting
        self._rows: dict[Key, Row] = {}
        self._flat: dict[Key, Flat] = {}
        self._source: dict[Key, Path | None] = {}  # the folder that each row was taken from, or None for this process
        self._attempts: dict[str | Path, list[Flat]] = {}  # by job, or by the folder that they were taken from
        self._extras: dict[tuple[str, type], pa.Field] = {}  # the column for each name and type of a probe's own
        self._files: dict[Key, Flat] = {}  # those that each row has on the disk, by column
        self._reproduced_by: dict[Key, Rerun] = {}  # where that takes more than the row's own case
        self._before_resuming = restoring.Stored()

        self._noted: dict[str, tuple[Job, Sequence[Outcome]]] = {}  # outcomes that are not rows yet
        self._unwritten: dict[Key, Measurement] = {}  # evidence that is not on the disk yet
        self._finished: list[Job] = []  # since the last save
        self._saved_at = 0.0
        self._supplies_in_manifest: set[Any] | None = None

    def __enter__(self) -> "Record":
        tables.create(self.root)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"run {self.run_id} is still going") from None
        for job in self.agenda.jobs:
            self._put(job, [])
        share = self.agenda.share
        if (share or self.agenda).options.resume:
            self._before_resuming = restoring.Stored.of(self.root, self.run_id, self._setting.device)
        if self.agenda.options.resume:
            self._take_up()
        self.save()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self.learn({"run_complete": kind is None})
            is_disk_error = kind is not None and issubclass(kind, OSError)
            if not is_disk_error:
                self.save()
        finally:
            self._lock.release()

    def learn(self, facts: Mapping[str, Any]) -> None:
        """Set columns that are the same in every row."""
        self._setting = self._setting.model_copy(update=facts)

    def rows_of(self, job: Job) -> list[Row]:
        return [self._rows[str(job), variant] for variant in job.promises]

    def left_of(self, job: Job) -> Job:
        """The job with only the variants that have no result yet, and those that they are held against."""
        return narrowed(job, [row.variant for row in self.rows_of(job) if row.status == Status.NOT_RUN])

    def is_open(self, job: Job) -> bool:
        return any(row.status == Status.NOT_RUN for row in self.rows_of(job))

    def restored(self, job: Job) -> list[Outcome]:
        """The outcomes that the job had before the run was resumed."""
        for variant, row in self._before_resuming.checked_rows(job).items():
            if kept := row.model_dump(include={"picture", "timelines"}, exclude_none=True):
                self._files[str(job), variant] = kept
        return self._before_resuming.outcomes_of(job)

    def note(self, job: Job, outcomes: Sequence[Outcome]) -> None:
        """Take in all that is known of a case that is under way. It goes to the disk with the next save."""
        self._noted[str(job)] = (job, outcomes)

    def finish(self, job: Job, outcomes: Sequence[Outcome], stopped: str | None) -> list[Row]:
        """Take in a case of which nothing more will be tried, and return its rows."""
        self._noted.pop(str(job), None)
        self._put(job, outcomes, stopped)
        self._finished.append(job)
        if len(self._finished) * ROWS_A_SAVE >= len(self._rows):
            self.save()
        self.save_if_due()
        return self.rows_of(job)

    def note_replay(self, outcome: Outcome) -> None:
        """Take in an attempt that belongs to no row, or what has since been learnt of it."""
        name = f"replay at {outcome.started_at}"
        self._attempts[name] = [self._relative(rows.attempt_row(outcome).model_dump())]

    def reproduce_with(self, job: Job, variants: Iterable[str], rerun: Rerun) -> None:
        """Give these rows of the job the command for this rerun. Nothing else of a finished row can change."""
        for variant in variants:
            key = (str(job), variant)
            if self._may_replace(key, source=None):
                self._reproduced_by[key] = rerun
                self._set(key, self._with_command(key, self._rows[key]), source=None)

    def take_share(self, folder: Path, jobs: Sequence[Job]) -> None:
        """Take in what another card has saved of these jobs so far."""
        were_open = [job for job in jobs if self.is_open(job)]
        self._take(folder)
        self._finished += [job for job in were_open if not self.is_open(job)]
        self.save()

    def keep_profile(self, programs: list[dict[str, Any]]) -> None:
        profile.save(pd.DataFrame(programs), self.root / "runs" / self.run_id / schema.PROFILE_FILE)

    def save_if_due(self) -> None:
        if (self._noted or self._finished) and time.monotonic() - self._saved_at > UNSAVED_S:
            self.save()

    def save(self) -> None:
        """Write everything. Rows come before evidence, which may not fit."""
        while self._noted:
            _, (job, outcomes) = self._noted.popitem()
            self._put(job, outcomes)
        self._write_manifest()
        self._write_tables()
        if self._write_evidence():
            self._write_tables()
        self._saved_at = time.monotonic()
        while self._finished:
            job = self._finished.pop(0)
            self._tell_saved(job, self.rows_of(job))

    def _put(self, job: Job, outcomes: Sequence[Outcome], stopped: str | None = None) -> None:
        """Make the job's rows and attempts from its outcomes."""
        labels = self.agenda.supplies.labels(job.probe.name)
        rows_of = scan_rows.rows_of if job.drawn_jobs else rows.rows_of
        for row in rows_of(job, outcomes, stopped):
            key = (str(job), row.variant)
            if not self._may_replace(key, source=None):
                continue
            had_its_result = key in self._rows and self._rows[key].status != Status.NOT_RUN and key in self._files
            names_other_sizes = row.reason != self._rows.get(key, row).reason
            self._set(key, self._with_command(key, row.model_copy(update=labels)), source=None)
            if job.drawn_jobs:
                if names_other_sizes or not had_its_result:
                    self._unwritten[key] = scan_rows.measurement_of(row.variant, outcomes)
            elif outcomes and not had_its_result:
                self._unwritten[key] = standing_of(job, row.variant, outcomes).measurement
        new_outcomes = [outcome for outcome in outcomes if not outcome.is_restored]
        self._attempts[str(job)] = [self._relative(rows.attempt_row(outcome).model_dump()) for outcome in new_outcomes]

    def _with_command(self, key: Key, row: Row) -> Row:
        if key not in self._reproduced_by:
            return row
        rerun = self._reproduced_by[key]
        columns: dict[str, Any] = self.agenda.reproducing(rerun, row.status)
        if [str(job) for job in rerun.jobs] == [key[0]]:
            columns["reproduce_cases"] = None
        return row.model_copy(update=columns)

    def _take_up(self) -> None:
        """Go on from the rows of the run that is resumed."""
        first = tables.rows_of(self.root, "cases", self.run_id)[0]
        self._run = self._run.model_copy(update={"started_at": first["started_at"]})
        self.learn({name: first[name] for name in ("arch", "grid", "scheduled")})
        self._take(self.root)

    def _take(self, source: Path) -> None:
        """Take in the rows and attempts that are stored under `source`. Each row keeps the machine that measured it."""
        self._attempts[source] = tables.rows_of(source, "attempts", self.run_id)
        for stored in tables.rows_of(source, "cases", self.run_id):
            row = schema.nested(stored)
            key = (f"{row.probe} {row.case}", row.variant)
            has_news = row.status != Status.NOT_RUN or row.checks
            if has_news and self._may_replace(key, source):
                self._set(key, row, source)
                self._flat[key] |= {name: stored[name] for name in OF_THE_MACHINE}

    def _may_replace(self, key: Key, source: Path | None) -> bool:
        return key not in self._rows or self._rows[key].status == Status.NOT_RUN or self._source[key] == source

    def _set(self, key: Key, row: Row, source: Path | None) -> None:
        flat = self._relative(schema.flat(row))
        for name, value in row.extras.items():
            if (name, type(value)) not in self._extras:
                self._extras[name, type(value)] = tables.extra_column(self.root, name, value)
            flat[self._extras[name, type(value)].name] = value
        self._rows[key] = row
        self._flat[key] = flat
        self._source[key] = source

    def _write_manifest(self) -> None:
        """Write it at the start, and again when a probe has asked for a supply late."""
        supplies = set(self.agenda.supplies.hashes())
        if supplies != self._supplies_in_manifest:
            self.agenda.manifest.save(self.folder)
            self._supplies_in_manifest = supplies

    def _write_tables(self) -> None:
        run = self._run.model_dump()
        of_every_row = run | self._setting.model_dump()
        cases = [of_every_row | flat | self._files.get(key, {}) for key, flat in self._flat.items()]
        cases = sweeps.with_best_settings(cases)  # only here are a sweep's rows together, even if the run was resumed
        attempts = [attempt | run for group in self._attempts.values() for attempt in group]
        tables.save(self._tables_root, "cases", self.run_id, cases, list(dict.fromkeys(self._extras.values())))
        tables.save(self._tables_root, "attempts", self.run_id, attempts)

    def _write_evidence(self) -> bool:
        """Write the files that are waiting. Returns whether a row now names a new file."""
        any_written = False
        while self._unwritten:
            key, measurement = self._unwritten.popitem()
            if paths := evidence.keep(self.folder, "-".join(key), measurement):
                self._files[key] = self._relative({column: str(path) for column, path in paths.items()})
                any_written = True
        return any_written

    def _relative(self, row: Flat) -> Flat:
        """The row with its paths as seen from the results folder, so that the folder can be moved."""
        paths = {column: Path(row[column]) for column in schema.FILE_COLUMNS if row.get(column)}
        return row | {column: str(path.relative_to(self.root)) for column, path in paths.items() if path.is_absolute()}
