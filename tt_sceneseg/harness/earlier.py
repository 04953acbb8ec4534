"""What `--resume` and `--failed-in` take from an earlier run."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ValidationError

from tt_sceneseg.contract.sizes import ONE_DRAW, SCAN
from tt_sceneseg.harness.options import Options
from tt_sceneseg.harness.reproducing import Cases, cases_of
from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.results.store.schema import MANIFEST_FILE
from tt_sceneseg.results.store.tables import load
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

# The options that `--failed-in` takes over.
INPUTS = {"backend", "device", "probe", "weights", "samples", "channel_order", "timeout", "retries", "seed", "scan"}
# The options that `--resume` does not take over.
OUTPUTS = {"results", "junit", "markdown"}


class Manifest(BaseModel):
    """What a run was started with. It is kept in the run's folder."""

    options: Options  # with nothing left to the working directory, and nothing that was found left to `auto`
    fingerprint: dict[str, str]  # what must still be the same for it to be resumed

    def save(self, folder: Path) -> None:
        with files.replacing(folder / MANIFEST_FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")


@dataclass(frozen=True)
class Earlier:
    """A run's options, completed from the earlier run that they name, if they name one."""

    options: Options
    only: Cases | None = None  # the probes and cases to run
    fingerprint: dict[str, str] | None = None  # of the run that is resumed


def recall(given: Options) -> Earlier:
    """Complete the options. One that is given now goes before the earlier run's, even if it has its default value."""
    given.require_writable()
    if given.resume and given.failed_in:
        raise InputError("resume and failed_in cannot be given together")
    if given.resume:
        return _to_resume(given, given.resume)
    if given.failed_in:
        return _to_try_again(given, given.failed_in)
    return Earlier(given)


def _to_resume(given: Options, run_id: str) -> Earlier:
    rows = _rows(given.root, run_id)
    manifest = _manifest(given.root, run_id)
    if manifest is None:
        raise InputError(f"run {run_id} cannot be resumed: {given.root}/runs/{run_id}/{MANIFEST_FILE} is not readable")
    options = Options.of(**manifest.options.model_dump(exclude=OUTPUTS) | given.explicit())
    only = _cases(rows) if options.failed_in else None
    return Earlier(options, only, manifest.fingerprint)


def _to_try_again(given: Options, run_id: str) -> Earlier:
    rows = _rows(given.root, run_id)
    not_passed = verdict.against(rows)
    if not_passed.empty:
        raise InputError(f"nothing failed in run {run_id}")
    manifest = _manifest(given.root, run_id)
    inputs = manifest.options.model_dump(include=INPUTS) if manifest else {}
    return Earlier(Options.of(**inputs | given.explicit()), _with_earlier_cases(not_passed, _cases(rows)))


def _with_earlier_cases(not_passed: pd.DataFrame, in_order: Cases) -> Cases:
    """The cases of these rows, and those that must run before them if they are to fail again."""
    wanted = list(_cases(not_passed))
    for row in not_passed.to_dict("records"):
        for probe, case in cases_of(row["probe"], row["case"], row["reproduce_cases"]):
            is_drawn_again = case.startswith(ONE_DRAW) and (probe, SCAN) in wanted
            if not is_drawn_again:
                wanted.append((probe, case))
    return list(dict.fromkeys([*(case for case in in_order if case in wanted), *wanted]))


def _rows(root: Path, run_id: str) -> pd.DataFrame:
    rows = load(root, run_id=run_id, columns=["status", "reproduce_cases"], include_excluded=True)
    if rows.empty:
        raise InputError(f"{root} has no run {run_id}")
    return rows


def _cases(rows: pd.DataFrame) -> Cases:
    return list(dict.fromkeys(zip(rows["probe"], rows["case"], strict=True)))


def _manifest(root: Path, run_id: str) -> Manifest | None:
    """The run's manifest. A run of format version 1 has none."""
    try:
        return Manifest.model_validate_json((root / "runs" / run_id / MANIFEST_FILE).read_bytes())
    except (OSError, ValidationError):
        return None
