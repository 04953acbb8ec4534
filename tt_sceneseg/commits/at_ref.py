"""`--ref`: runs a night of another commit, and keeps it in the results folder like any other."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tt_sceneseg.commits.repositories import repository_of
from tt_sceneseg.commits.trees import SHORT_HASH, trees_of
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.reproducing import cases_of, command
from tt_sceneseg.results.store import tables
from tt_sceneseg.results.store.rows import VERSION
from tt_sceneseg.results.store.schema import CASES, MANIFEST_FILE, SCHEMA_FILE, TABLES
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

KEPT_ON_RESUMING = ("git_branch", "git_ref", "scheduled")  # labels that stay as the run's first part had them
USERS_OPTIONS = {"probe", "results", "ref", "failed_in", "fail_on_regression"}  # of which the commit sees stand-ins


def run_at_ref(
    options: Options,
    say: Callable[[str], None],
    started: Callable[[str], None] = lambda run_id: None,
    scheduled: bool = False,
    into: Path | None = None,
) -> str:
    """Fetch `options.ref`, run it, and return the run's id. Its rows go `into` that folder, or else to the results."""
    if ":" in options.devices:
        raise InputError("ref cannot be given with the devices of other hosts, which run their own checkouts")
    repository = repository_of(options)
    commit, branch = repository.fetch(str(options.ref))
    labels = {
        "git_commit": commit,
        "git_dirty": False,
        "git_branch": branch,
        "git_ref": options.ref,
        "scheduled": scheduled,
        "fail_on_regression": options.fail_on_regression,
    }
    with trees_of(options, repository) as trees:
        say(f"Testing {options.ref} at {commit[:SHORT_HASH]}: {repository.title(commit)}")
        at_commit = trees.options.model_copy(update={"ref": commit})
        mirror = _Mirror(at_commit, trees.scratch / "results", into or options.root, labels, started)

        def watch(progress: list[str], require_own_code: Callable[[], None]) -> None:
            mirror.update(require_own_code)
            for line in progress:
                say(line)

        staged = trees.options.model_copy(update={"results": str(mirror.staging), "failed_in": mirror.failed_in})
        trees.run(trees.at(commit), staged, watch=watch)
    return mirror.run_id


def reproduce(options: Options, row: Mapping[str, Any]) -> str:
    """Give the command that runs a row's case again, with the earlier cases that it needs."""
    cases = cases_of(row["probe"], row["case"], row.get("reproduce_cases"))
    return command(options, cases, status=row["status"])


class _Mirror:
    """Copies a commit's tables to the results folder as they grow, with the commit's labels.

    The commit itself writes to a staging folder, since its harness may have another format and knows nothing of refs.
    """

    def __init__(
        self, options: Options, staging: Path, root: Path, labels: dict[str, Any], started: Callable[[str], None]
    ) -> None:
        self.staging = staging
        self.run_id = ""
        self.failed_in: str | None = None  # the id in the staging folder of the run whose failures are tried again
        self._root = root
        self._options = options
        self._labels = labels
        self._started = started
        self._prepare_staging()
        if options.resume:
            self._stage_to_resume(options.resume)
        elif options.failed_in:
            self._stage_to_try_again(options.failed_in)
        self._copied = self._versions()

    def update(self, require_own_code: Callable[[], None]) -> None:
        """Copy the tables that have changed, unless the commit has loaded code that is not its own."""
        versions = self._versions()
        changed = [path for path, version in versions.items() if self._copied.get(path) != version]
        rows_by_path = {path: tables.rows_of(self.staging, path.parent.name, path.stem) for path in changed}
        require_own_code()
        for path, rows in rows_by_path.items():
            self._save(path.parent.name, path.stem, [_in_a_known_format(row) for row in rows])
        self._copied = versions

    def _prepare_staging(self) -> None:
        """Give the commit empty tables, and the real folder for its evidence."""
        tables.create(self._root)
        self.staging.mkdir()
        (self.staging / "runs").symlink_to(self._root / "runs")
        for table in TABLES:
            (self.staging / table).mkdir()

    def _stage_to_resume(self, run_id: str) -> None:
        for table in TABLES:
            shutil.copy(self._options.root / table / f"{run_id}.parquet", self.staging / table)
        first_row = tables.rows_of(self._options.root, "cases", run_id)[0]
        self._labels = self._labels | {name: first_row[name] for name in KEPT_ON_RESUMING}

    def _stage_to_try_again(self, run_id: str) -> None:
        """Copy the earlier run's rows under an id that has no manifest, so that the commit goes by our flags alone.

        Up to f71a37b, a manifest's value went before a flag with its default value: `--device 0` could run on card 1.
        """
        self.failed_in = f"{run_id}-rows"
        rows = tables.rows_of(self._options.root, "cases", run_id)
        tables.save(self.staging, "cases", self.failed_in, [row | {"run_id": self.failed_in} for row in rows])

    def _versions(self) -> dict[Path, int]:
        paths = (path for table in TABLES for path in (self.staging / table).glob("*.parquet"))
        return {path: path.stat().st_mtime_ns for path in paths if path.name != SCHEMA_FILE}

    def _save(self, table: str, run_id: str, rows: list[dict[str, Any]]) -> None:
        if table == "attempts":
            tables.save(self._root, table, run_id, rows)
            return
        self._save_cases(run_id, rows)
        self._relabel_manifest(run_id)
        if not self.run_id:
            self.run_id = run_id
            self._started(run_id)

    def _save_cases(self, run_id: str, rows: list[dict[str, Any]]) -> None:
        examples = {name: value for row in rows for name, value in row.items() if value is not None}
        extra_fields = {
            name: tables.extra_column(self._root, name, value)
            for name, value in examples.items()
            if name not in CASES.names
        }
        labelled = []
        for row in rows:
            extras = {field.name: row[name] for name, field in extra_fields.items()}
            labelled.append(row | self._labels | extras | {"reproduce": reproduce(self._options, row)})
        tables.save(self._root, "cases", run_id, labelled, list(extra_fields.values()))

    def _relabel_manifest(self, run_id: str) -> None:
        """Make the manifest name the user's files and the commit, and not a folder that will be gone.

        The commit writes it anew when a probe asks for weights or frames late, so once is not enough.
        """
        path = self._root / "runs" / run_id / MANIFEST_FILE
        if not path.exists():
            return
        manifest = json.loads(path.read_text(encoding="utf-8"))
        options = manifest["options"] | self._options.model_dump(include=USERS_OPTIONS)
        if options != manifest["options"]:
            with files.replacing(path) as draft:
                draft.write_text(json.dumps(manifest | {"options": options}, indent=1), encoding="utf-8")


def _in_a_known_format(row: dict[str, Any]) -> dict[str, Any]:
    """Give a newer commit's row our format version. An older one keeps its own, which says how to read it."""
    return row | {"schema_version": min(row["schema_version"] or 1, VERSION)}
