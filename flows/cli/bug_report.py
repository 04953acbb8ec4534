"""`tt-sceneseg bug-report`: what someone else needs to understand a fault, in one file."""

import importlib.metadata
import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from flows.cli import doctor, passwords
from flows.cli.failed_check import FailedCheck
from flows.common import terminal
from tt_sceneseg.results import load
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

TEXT_SUFFIXES = {".txt", ".log", ".json"}  # evidence and reports are left out, since they hold the user's frames
LOG_BYTES = 2**20  # of the end of each file
KERNEL_LOG_LINES = 500
ABOUT_A_CARD = re.compile("tenstorrent|AER|DMAR|AMD-Vi")


def gather(root: Path, wanted_run: str | None, output: Path) -> None:
    """Write the set-up, the wanted or the latest run, and with no wanted run also the last check that failed."""
    run_id = _chosen_run(root, wanted_run)
    failed_check = None if wanted_run else FailedCheck.last()
    contents = ["the set-up"]
    with files.replacing(output) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as archive:
        _add_lines(archive, "set-up.txt", _set_up())
        _add_lines(archive, "packages.txt", _packages())
        _add_lines(archive, "kernel-log.txt", _kernel_log())
        if run_id:
            _add_run(archive, root, run_id, Path())
            contents.append(f"the rows and logs of run {run_id}")
        if failed_check:
            _add_lines(archive, "check/ending.json", [failed_check.model_dump_json(indent=1)])
            if failed_check.run_id:
                _add_run(archive, failed_check.results, failed_check.run_id, Path("check"))
            contents.append(f"the check that failed at {failed_check.ended_at:%Y-%m-%d %H:%M} UTC")
    terminal.show(f"{output} has {', and '.join(contents)}.")
    terminal.show("It has no weights or frames, but it does name paths, hosts and serial numbers.")


def _chosen_run(root: Path, wanted: str | None) -> str | None:
    run_ids = []
    if (root / "cases").is_dir():
        run_ids = list(load(root, columns=[], include_excluded=True)["run_id"])
    if wanted and wanted not in run_ids:
        raise InputError(f"{root} has no run {wanted}")
    return wanted or (run_ids[-1] if run_ids else None)


def _add_run(archive: ZipFile, root: Path, run_id: str, folder_in_archive: Path) -> None:
    """Add a run's tables, and the end of each of its logs."""
    for path in root.glob(f"*/{run_id}.parquet"):
        with archive.open(str(folder_in_archive / path.relative_to(root)), "w") as stream:
            pq.write_table(_scrubbed_table(pq.read_table(path)), stream)
    for path in (root / "runs" / run_id).rglob("*"):
        if path.suffix in TEXT_SUFFIXES and path.is_file() and not path.is_symlink():
            _add_lines(archive, str(folder_in_archive / path.relative_to(root)), [files.end_of(path, LOG_BYTES)])


def _add_lines(archive: ZipFile, name: str, lines: Iterable[str]) -> None:
    text = passwords.scrubbed("\n".join(lines))
    archive.writestr(name, f"{text}\n".encode(errors="replace"))


def _scrubbed_table(table: pa.Table) -> pa.Table:
    """A row's reason can quote an exception, and that can quote a password."""
    for index, field in enumerate(table.schema):
        if field.type == pa.string():
            texts = table[index].to_pylist()
            clean = {text: text and passwords.scrubbed(text) for text in set(texts)}
            table = table.set_column(index, field, pa.array([clean[text] for text in texts], field.type))
    return table


def _set_up() -> list[str]:
    lines = [platform.platform()]
    for need in doctor.needs():
        remedy = "" if need.met else f" ({need.remedy})"
        lines.append(f"{need.name}: {need.found or 'missing'}{remedy}")
    return lines + passwords.variables()


def _packages() -> list[str]:
    return sorted(f"{package.name}=={package.version}" for package in importlib.metadata.distributions())


def _kernel_log() -> list[str]:
    try:
        log = subprocess.check_output(["dmesg"], text=True, errors="replace", stderr=subprocess.DEVNULL, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ["dmesg cannot be read by this user"]
    return [line for line in log.splitlines() if ABOUT_A_CARD.search(line)][-KERNEL_LOG_LINES:]
