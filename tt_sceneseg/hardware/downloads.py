"""Gets Tenstorrent's own releases of the compiler SFPI and the simulator ttsim into our state folder.

A release is put together in a scratch folder, and takes its place by one rename. So a download that is cut off leaves
nothing that looks installed, and the next one starts again.
"""

import logging
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pooch
from filelock import FileLock

from tt_sceneseg.hardware import ttnn_release
from tt_sceneseg.hardware.target.simulators import SOC_DESCRIPTOR, TTSIM_VERSION, downloaded_ttsim
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

MIRROR_VARIABLE = "TT_SCENESEG_MIRROR"
TENSTORRENT = "https://github.com/tenstorrent"
CHUNK_BYTES = 2**20
SILENCE_S = 60  # after which a download is given up
TRIAL_S = 60
LOAD_A_LIBRARY = "import ctypes, sys; ctypes.CDLL(sys.argv[1])[sys.argv[2]]"  # and look up a function
TTSIMS_FUNCTION = "libttsim_init"

Say = Callable[[str], None]


class Asset(NamedTuple):
    """One file of a release."""

    project: str
    tag: str
    name: str
    known_hash: str | None  # as ALGORITHM:DIGEST, if Tenstorrent publishes one

    @property
    def url(self) -> str:
        site = os.environ.get(MIRROR_VARIABLE) or TENSTORRENT
        return f"{site.rstrip('/')}/{self.project}/releases/download/{self.tag}/{self.name}"


def sfpi_asset() -> Asset:
    """Name the archive of SFPI that the installed ttnn asks for on this machine, with the hash that ttnn has for it."""
    described = ttnn_release.sfpi_description()
    version = described.get("sfpi_version")
    if not version:
        raise InputError("the installed ttnn does not say which SFPI it needs")
    system = f"{platform.machine()}_{_family_of_linux()}"
    digest = described.get(f"sfpi_{system}_txz_hash")
    if not digest:
        raise InputError(f"ttnn knows no build of SFPI {version} for {system}; see {TENSTORRENT}/sfpi")
    return Asset("sfpi", version, f"sfpi_{version}_{system}.txz", f"{described['sfpi_hashtype']}:{digest}")


def ttsim_asset() -> Asset:
    """Name the Blackhole library of the ttsim that we test with."""
    suffix = "_aarch64" if platform.machine() == "aarch64" else ""
    return Asset("ttsim", f"v{TTSIM_VERSION}", f"libttsim_bh{suffix}.so", known_hash=None)


def install_sfpi(say: Say) -> None:
    """Make ttnn compile with the SFPI that it asks for. Nothing is downloaded if it already does."""
    package = _ttnn_folder()
    asset = sfpi_asset()
    if ttnn_release.sfpi_version() == asset.tag:
        say(f"SFPI {asset.tag} is in {ttnn_release.sfpi_folder()}.")
        return
    folder = files.home() / "sfpi" / asset.tag
    with _scratch_folder() as scratch:
        if not folder.exists():
            _unpack(_download(asset, scratch, say), scratch)
            _require_that_it_runs(asset, [scratch / "sfpi" / ttnn_release.COMPILER, "--version"])
            _put_in_place(scratch / "sfpi", folder)
        _link(package / ttnn_release.PACKAGES_SFPI, folder)
    say(f"SFPI {asset.tag} is in {folder}.")


def install_ttsim(say: Say) -> Path:
    """Put ttsim where backend `sim` looks for it, beside ttnn's description of the chip. Return the library's path."""
    chip = _ttnn_folder() / ttnn_release.BLACKHOLE_DESCRIPTOR
    library = downloaded_ttsim()
    with _scratch_folder() as scratch:
        with files.replacing(library.with_name(SOC_DESCRIPTOR)) as draft:
            shutil.copyfile(chip, draft)
        if not library.exists():
            asset = ttsim_asset()
            downloaded = _download(asset, scratch, say)
            _require_that_it_runs(asset, [sys.executable, "-c", LOAD_A_LIBRARY, downloaded, TTSIMS_FUNCTION])
            _put_in_place(downloaded, library)
    say(f"ttsim {TTSIM_VERSION} is in {library.parent}.")
    return library


def _ttnn_folder() -> Path:
    package = ttnn_release.folder()
    if not package:
        raise InputError("ttnn is not installed; `make setup TTNN=1` installs it in .venv-ttnn")
    return package


def _family_of_linux() -> str:
    """SFPI is built for Debian's family and for Fedora's. Any other gets Debian's build, which may well run."""
    release = platform.freedesktop_os_release()
    names = [release["ID"], *release.get("ID_LIKE", "").split()]
    return "fedora" if "fedora" in names else "debian"


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Yield an empty folder, for one process at a time. What a killed one has left there is deleted."""
    scratch = files.home() / "downloading"
    with FileLock(scratch.with_suffix(".lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch)


def _download(asset: Asset, folder: Path, say: Say) -> Path:
    say(f"Downloading {asset.name}.")
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=CHUNK_BYTES, timeout=SILENCE_S)
    try:
        return Path(pooch.retrieve(asset.url, asset.known_hash, asset.name, folder, downloader=downloader))
    except (OSError, ValueError) as error:  # the second is for a wrong hash
        raise InputError(f"{asset.name} could not be downloaded: {error}") from None


def _unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as contents:
        contents.extractall(folder, filter="data")


def _require_that_it_runs(asset: Asset, command: list[str | Path]) -> None:
    """Try a release before it is installed. It may need a library that this machine lacks, or be a proxy's web page."""
    trial = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TRIAL_S)
    if trial.returncode:
        last_line = trial.stderr.strip().rpartition("\n")[2]
        raise InputError(f"{asset.name} does not run on this machine: {last_line}")


def _put_in_place(source: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    source.rename(place)


def _link(link: Path, folder: Path) -> None:
    """ttnn looks for SFPI only in its own package and in one place of the system's, so the package gets a link."""
    try:
        if link.is_symlink():
            link.unlink()
        link.symlink_to(folder)
    except OSError as error:
        raise InputError(
            f"{link} cannot be made a link to SFPI: {error.strerror}; "
            f"make that link yourself, or copy {folder} to {ttnn_release.SYSTEM_SFPI}"
        ) from None
