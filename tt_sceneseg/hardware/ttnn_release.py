"""All that depends on which release of ttnn is installed. Nothing here imports ttnn."""

import importlib.metadata
import importlib.util
import re
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

TESTED = ("0.76.0", "0.81.1")
SYSTEM_SFPI = Path("/opt/tenstorrent/sfpi")
# Our kernels use the newest names. For each: the header in api/compute that has it, and what older releases call it.
RENAMED = {"copy_init": ("tile_move_copy.h", "copy_tile_init")}


def version(package: str = "ttnn") -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def folder() -> Path | None:
    spec = importlib.util.find_spec("ttnn")
    return Path(spec.origin).parent if spec and spec.origin else None


def _text(relative: str) -> str:
    with suppress(OSError):
        return (package / relative).read_text() if (package := folder()) else ""
    return ""


def sfpi_folder() -> Path | None:
    places = [package / "runtime" / "sfpi"] if (package := folder()) else []
    return next((place for place in [*places, SYSTEM_SFPI] if (place / "compiler").is_dir()), None)


def sfpi_version() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        if sfpi := sfpi_folder():
            compiler = sfpi / "compiler" / "bin" / "riscv-tt-elf-g++"
            found = re.search(
                r"sfpi[:\-]([\d.]+\d)", subprocess.check_output([compiler, "--version"], text=True, timeout=20)
            )
            return found[1] if found else None
    return None


def wanted_sfpi() -> str | None:
    found = re.search(r"sfpi_version='(.+)'", _text("tt_metal/sfpi-version"))
    return found[1] if found else None


def single_chip_descriptor() -> Path | None:
    """One chip of a p300 opens only if it is described as a p150."""
    package = folder()
    return package and package / "tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"


def triage_script() -> Path | None:
    """The wheel has it beside the package, and installs no command for it."""
    script = (package := folder()) and package.parent / "triage" / "triage.py"
    return script if script and script.is_file() else None


@cache
def compute_preamble() -> str:
    """Both names of each renamed call work, whichever of them this release has."""
    lines = []
    for new, (header, old) in RENAMED.items():
        text = _text(f"tt_metal/hw/inc/api/compute/{header}")
        lines += [
            f"#define {name} {other}\n" for name, other in ((new, old), (old, new)) if f"void {name}(" not in text
        ]
    return "".join(lines)
