"""What `--resume` and `--failed-in` take from an earlier run."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tt_sceneseg.harness.options import Options
from tt_sceneseg.results import load
from tt_sceneseg.results.analysis import verdict
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

INPUTS = {"backend", "device", "probe", "weights", "samples", "channel_order", "timeout", "retries", "seed", "scan"}


class Manifest(BaseModel):
    """What a run was started with. It is kept in the run's folder."""

    options: Options  # with nothing left to `auto` or to the working directory
    fingerprint: dict[str, str]  # what must still be the same for it to be resumed

    def save(self, folder: Path) -> None:
        with files.replacing(folder / "manifest.json") as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")


@dataclass(frozen=True)
class Earlier:
    options: Options  # the earlier run's, where none is given now
    only: frozenset[tuple[str, str]] | None = None  # probes and cases
    fingerprint: dict[str, str] | None = None


def recall(given: Options) -> Earlier:
    given.require_writable()
    if given.resume and given.failed_in:
        raise InputError("resume and failed_in cannot be given together")
    if not (run_id := given.resume or given.failed_in):
        return Earlier(given)
    manifest, now = _manifest(given.root, run_id), given.model_dump(exclude_defaults=True)
    if not given.resume:
        before = manifest.options.model_dump(include=INPUTS) if manifest else {}
        return Earlier(Options.of(**before | now), _not_passed(given.root, run_id))
    if manifest is None:
        raise InputError(f"run {run_id} cannot be resumed: {given.root}/runs/{run_id}/manifest.json is not readable")
    options = Options.of(**manifest.options.model_dump(exclude={"results", "junit", "markdown"}) | now)
    only = _cases(given.root, run_id) if options.failed_in else None
    return Earlier(options, only, manifest.fingerprint)


def _manifest(root: Path, run_id: str) -> Manifest | None:
    """None for a run of format version 1, which has none."""
    if load(root, run_id=run_id, columns=[], include_excluded=True).empty:
        raise InputError(f"{root} has no run {run_id}")
    try:
        return Manifest.model_validate_json((root / "runs" / run_id / "manifest.json").read_bytes())
    except (OSError, ValidationError):
        return None


def _cases(root: Path, run_id: str) -> frozenset[tuple[str, str]]:
    rows = load(root, run_id=run_id, columns=[], include_excluded=True)
    return frozenset(zip(rows["probe"], rows["case"], strict=True))


def _not_passed(root: Path, run_id: str) -> frozenset[tuple[str, str]]:
    rows = verdict.against(load(root, run_id=run_id, columns=["status"], include_excluded=True))
    if rows.empty:
        raise InputError(f"nothing failed in run {run_id}")
    return frozenset(zip(rows["probe"], rows["case"], strict=True))
