"""`tt-sceneseg bug-report`: what someone else needs to understand a fault, in one file."""

import importlib.metadata
import os
import platform
import re
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flows.cli import doctor
from flows.common import terminal
from tt_sceneseg.results import load
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

TEXT = {".txt", ".log", ".json"}  # evidence and reports are left out: they hold the user's frames
LOG_BYTES = 1 << 20  # of the end of each


def gather(root: Path, run_id: str | None, output: Path) -> None:
    known = list(load(root, columns=[], include_excluded=True)["run_id"]) if (root / "cases").is_dir() else []
    if run_id and run_id not in known:
        raise InputError(f"{root} has no run {run_id}")
    run_id = run_id or (known[-1] if known else None)
    with files.replacing(output) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, lines in {"set-up": _set_up(), "packages": _packages(), "kernel-log": _kernel_log()}.items():
            archive.writestr(f"{name}.txt", "".join(f"{line}\n" for line in lines).encode(errors="replace"))
        for path in root.glob(f"*/{run_id}.parquet") if run_id else ():
            archive.write(path, path.relative_to(root))
        for path in (root / "runs" / run_id).rglob("*") if run_id else ():
            if path.suffix in TEXT and path.is_file() and not path.is_symlink():
                with path.open("rb") as stream:
                    stream.seek(max(0, path.stat().st_size - LOG_BYTES))
                    archive.writestr(str(path.relative_to(root)), stream.read())
    terminal.show(f"{output} has the set-up" + (f", and the rows and logs of run {run_id}." if run_id else "."))
    terminal.show("It has no weights or frames, but it does name paths, hosts and serial numbers.")


def _set_up() -> Iterator[str]:
    yield platform.platform()
    for need in doctor.findings():
        yield re.sub(
            r"//[^/]*@", "//", f"{need.name}: {need.found or 'missing'}" + f" ({need.remedy})" * (not need.met)
        )
    for name, value in sorted(os.environ.items()):
        if name.startswith("TT_") and not re.search("TOKEN|KEY|SECRET|PASS|URL", name):
            yield f"{name}={value}"


def _packages() -> list[str]:
    return sorted(f"{each.name}=={each.version}" for each in importlib.metadata.distributions())


def _kernel_log() -> list[str]:
    with suppress(OSError, subprocess.SubprocessError):
        log = subprocess.check_output(["dmesg"], text=True, errors="replace", stderr=subprocess.DEVNULL, timeout=20)
        return [line for line in log.splitlines() if re.search("tenstorrent|AER|DMAR|AMD-Vi", line)][-500:]
    return ["dmesg cannot be read by this user"]
