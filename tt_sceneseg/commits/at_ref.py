"""`--ref`: a night of another commit, kept in the results folder like any other."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tt_sceneseg.commits.trees import repository_of, trees_of
from tt_sceneseg.harness.agenda import command
from tt_sceneseg.harness.options import Options
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import VERSION
from tt_sceneseg.results.store.schema import CASES, TABLES
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

PROGRESS = re.compile(r"\[\d+/\d+\] |Backend \w+: |Using |Waiting|warning: ")


def run_at_ref(
    options: Options,
    say: Callable[[str], None],
    started: Callable[[str], None] = lambda run_id: None,
    scheduled: bool = False,
    into: Path | None = None,
) -> str:
    """Returns the run's id. Its rows go `into` that folder, if not into the results folder."""
    if ":" in options.devices:
        raise InputError("ref cannot be given with the devices of other hosts, which run their own checkouts")
    repository = repository_of(options)
    commit, branch = repository.fetch(str(options.ref))
    labels = {"git_commit": commit, "git_dirty": False}
    labels |= {"git_branch": branch, "git_ref": options.ref, "scheduled": scheduled}
    labels |= {"fail_on_regression": options.fail_on_regression}
    with trees_of(options, repository) as trees:
        say(f"Testing {options.ref} at {commit[:10]}: {repository.title(commit)}")
        at_commit = trees.options.model_copy(update={"ref": commit})
        mirror = _Mirror(at_commit, trees.scratch / "results", into or options.root, labels, started)

        def watch(lines: list[str]) -> None:
            mirror.update()
            for line in filter(PROGRESS.match, lines):
                say(line)

        try:
            trees.run(trees.at(commit), trees.options.model_copy(update={"results": str(mirror.staging)}), watch=watch)
        finally:
            mirror.update()
    return mirror.run_id


class _Mirror:
    """The commit writes its tables to a folder of its own. They are copied as they grow, with the commit's labels."""

    def __init__(
        self, options: Options, staging: Path, root: Path, labels: dict[str, Any], started: Callable[[str], None]
    ) -> None:
        self.staging, self.run_id, self._root = staging, "", root
        self._options, self._labels, self._started = options, labels, started
        tables.create(root)
        staging.mkdir()
        (staging / "runs").symlink_to(root / "runs")
        for table in TABLES:
            (staging / table).mkdir()
            for run_id in filter(None, (options.resume, options.failed_in)):
                shutil.copy(options.root / table / f"{run_id}.parquet", staging / table)
        if options.resume:
            first = tables.rows_of(options.root, "cases", options.resume)[0]
            self._labels = labels | {name: first[name] for name in ("git_branch", "git_ref", "scheduled")}
        self._seen = self._versions()

    def update(self) -> None:
        seen, self._seen = self._seen, self._versions()
        for path, _ in self._seen - seen:
            rows = [
                row | {"schema_version": VERSION} for row in tables.rows_of(self.staging, path.parent.name, path.stem)
            ]
            if path.parent.name == "attempts":
                tables.save(self._root, "attempts", path.stem, rows)
                continue
            self._save_cases(path.stem, rows)
            if not self.run_id:
                self.run_id = path.stem
                self._relabel_manifest()
                self._started(self.run_id)

    def _versions(self) -> set[tuple[Path, int]]:
        paths = (path for table in TABLES for path in (self.staging / table).glob("*.parquet"))
        return {(path, path.stat().st_mtime_ns) for path in paths if path.name != tables.SCHEMA_FILE}

    def _save_cases(self, run_id: str, rows: list[dict[str, Any]]) -> None:
        values = {name: value for row in rows for name, value in row.items() if value is not None}
        extras = {name: value for name, value in values.items() if name not in CASES.names}
        fields = {name: tables.extra_column(self._root, name, value) for name, value in extras.items()}
        labelled = [
            row
            | self._labels
            | {field.name: row[name] for name, field in fields.items()}
            | {"reproduce": reproduce(self._options, row)}
            for row in rows
        ]
        tables.save(self._root, "cases", run_id, labelled, list(fields.values()))

    def _relabel_manifest(self) -> None:
        """It must name the user's files and the commit, not a folder that will be gone."""
        path = self._root / "runs" / self.run_id / "manifest.json"
        if path.exists():
            manifest = json.loads(path.read_text(encoding="utf-8"))
            manifest["options"] |= self._options.model_dump(include={"probe", "results", "ref", "fail_on_regression"})
            with files.replacing(path) as draft:
                draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def reproduce(options: Options, row: dict[str, Any]) -> str:
    return command(options, options.spec_of(row["probe"]), row["case"]) + " --watcher" * (row["status"] == "hung")
