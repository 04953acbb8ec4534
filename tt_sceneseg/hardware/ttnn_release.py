"""What we read from the installed release of ttnn: its version, its files, and its names for the compute calls.

Nothing here imports ttnn. docs/setup.md lists the other code that depends on the release.
"""

import importlib.metadata
import importlib.util
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

TESTED = ("0.76.0", "0.81.1")
SYSTEM_SFPI = Path("/opt/tenstorrent/sfpi")
PACKAGES_SFPI = Path("runtime", "sfpi")  # in the package; ttnn takes this one first
COMPILER = Path("compiler", "bin", "riscv-tt-elf-g++")  # in SFPI's folder
COMPILER_TIMEOUT_SECONDS = 20
BLACKHOLE_DESCRIPTOR = Path("tt_metal", "soc_descriptors", "blackhole_140_arch.yaml")  # in the package


class Renamed(NamedTuple):
    """A compute call that has one name in the pinned release, and another in later ones."""

    header: str  # in api/compute
    old: str
    new: str


# Our kernels and the manual use the old names, which need no `Program` to work with the pinned release.
RENAMED = [Renamed("tile_move_copy.h", old="copy_tile_init", new="copy_init")]


def version(package: str = "ttnn") -> str | None:
    """Return the installed version of a package, or None if it is not installed."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def folder() -> Path | None:
    """Return the folder of the ttnn package, or None if it is not installed."""
    spec = importlib.util.find_spec("ttnn")
    if not spec or not spec.origin:
        return None
    return Path(spec.origin).parent


def _text_of(relative_path: str) -> str:
    """Return the text of a file in the ttnn package, or nothing if it cannot be read."""
    package = folder()
    if not package:
        return ""
    try:
        return (package / relative_path).read_text()
    except OSError:
        return ""


def sfpi_folder() -> Path | None:
    """Return the SFPI that ttnn will compile with: the one inside its package, or else the system's."""
    package = folder()
    places = [package / PACKAGES_SFPI, SYSTEM_SFPI] if package else [SYSTEM_SFPI]
    for place in places:
        if (place / "compiler").is_dir():
            return place
    return None


def sfpi_version() -> str | None:
    """Ask SFPI's compiler for its version. Return None if it is missing or does not say."""
    try:
        sfpi = sfpi_folder()
        if not sfpi:
            return None
        banner = subprocess.check_output([sfpi / COMPILER, "--version"], text=True, timeout=COMPILER_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(r"sfpi[:\-]([\d.]+\d)", banner)
    return match[1] if match else None


def sfpi_description() -> dict[str, str]:
    """Return what this release of ttnn says of its SFPI, such as `sfpi_version` and the hashes of its archives."""
    return dict(re.findall(r"^(\w+)='(.*)'$", _text_of("tt_metal/sfpi-version"), re.MULTILINE))


def single_chip_descriptor() -> Path | None:
    """Return ttnn's description of a p150. One chip of a p300 opens only if it is described as that."""
    package = folder()
    if not package:
        return None
    return package / "tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"


def triage_script() -> Path | None:
    """Return ttnn's script that examines a hung card. The wheel has it beside the package, with no command for it."""
    package = folder()
    if not package:
        return None
    script = package.parent / "triage" / "triage.py"
    return script if script.is_file() else None


@cache
def compute_preamble() -> str:
    """Return the `#define`s by which both names of each renamed call work, whichever of them this release has."""
    defines = []
    for call in RENAMED:
        header = _text_of(f"tt_metal/hw/inc/api/compute/{call.header}")
        if f"void {call.new}(" not in header:
            defines.append(f"#define {call.new} {call.old}\n")
        if f"void {call.old}(" not in header:
            defines.append(f"#define {call.old} {call.new}\n")
    return "".join(defines)
