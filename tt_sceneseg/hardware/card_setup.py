"""Checks what a host needs before a night on a card. A reset would mend none of it."""

import importlib.metadata
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.hardware import card, ttnn_release

MOUNTS = Path("/proc/mounts")
HUGEPAGES_FOLDER = "/dev/hugepages-1G"

LEAST_DRIVER = "2.0.0"
LEAST_FIRMWARE = "18.10.0"
LEAST_TT_SMI = "4.2.0"  # An older one takes no PCI address.
SKIP_ETHERNET = "--eth_train_skip"
SKIPS_ETHERNET = "5.1.0"  # An older tt-smi accepts that option, and waits for the links all the same.
# tt-smi and ttnn's triage each pin a release of tt-umd of their own, so installing one would break the other's pin.
INSTALL_TT_SMI = f"install it in an environment of its own, with `uv tool install 'tt-smi>={SKIPS_ETHERNET}'` or pipx"
TOOLS_FOLDER = "~/.local/bin"  # where uv and pipx put commands

VERSION_S = 60  # for tt-smi to print its version
TRIAGE_S = 120
TRIAGE_GRACE_S = 5  # from SIGTERM to SIGKILL
TRIAGE_MODULES = ("ttexalens", "capnp")
PIN = re.compile(r"(?P<package>[\w.-]+)\s*==\s*(?P<release>[\w.]+)")


class Need(NamedTuple):
    """One thing that the host needs, what was found of it, and what to do if that is not enough."""

    name: str
    found: str | None
    met: bool
    remedy: str
    vital: bool = True  # or else it is only worth a warning

    def __str__(self) -> str:
        return f"{self.name} is {self.found or 'missing'}: {self.remedy}"


def needs(address: str, reset_command: Sequence[str]) -> Iterator[Need]:
    """Yields everything that a night on this card needs, whether it is met or not."""
    yield _access(address)
    yield _blackhole(address)
    yield _release("driver", card.driver_version(), LEAST_DRIVER, "install tt-kmd")
    yield _release("firmware", card.firmware_version(address), LEAST_FIRMWARE, "use tt-flash for")
    yield _list_of_holders(address)
    yield _host_memory(address)
    yield from _reset_needs(reset_command)
    if ttnn_release.folder():
        yield sfpi()
    yield _triage()


def _access(address: str) -> Need:
    node = card.DEVICES / str(card.number_of(address))
    usable = os.access(node, os.R_OK | os.W_OK)
    state = "open to us" if usable else "closed to this user"
    return Need(str(node), state, usable, "give read and write access")


def _blackhole(address: str) -> Need:
    device_id = card.attribute(address, "device/device")
    is_blackhole = device_id == card.BLACKHOLE
    chip = "Blackhole" if is_blackhole else f"not Blackhole but PCI device {device_id}"
    return Need("the chip", chip, is_blackhole, "kernels and estimates are made for Blackhole", vital=False)


def _release(part: str, version: str | None, least: str, how_to_get: str) -> Need:
    """Checks that the driver or the firmware is recent enough."""
    remedy = f"{how_to_get} {least} or later"
    if not version:  # as on a hung card, which a reset may bring back
        return Need(part, "unreadable", False, remedy, vital=False)
    return Need(part, version, card.is_at_least(version, least), remedy)


def _list_of_holders(address: str) -> Need:
    """Checks that the driver says who has the card open. A night runs without that, but cannot reset the card."""
    is_readable = card.listed_pids(address) is not None
    remedy = (
        f"without it the card is never reset, so a hang ends its night; "
        f"it needs tt-kmd {card.LISTS_HOLDERS} or later, and read access to {card.PROC}"
    )
    return Need("the list of the card's users", "readable" if is_readable else None, is_readable, remedy, vital=False)


def _host_memory(address: str) -> Need:
    """Checks for memory that the card can reach, as tt-umd looks for it."""
    name = "IOMMU or hugepages"
    remedy = f"turn the IOMMU on (not in passthrough), or reserve 1 GB hugepages and mount them on {HUGEPAGES_FOLDER}"
    iommu_mode = card.attribute(address, "device/iommu_group/type") or ""
    if iommu_mode.startswith("DMA"):
        return Need(name, "IOMMU", True, remedy)
    pages = card.read(card.SYS / "kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages") or "0"
    is_mounted = f" {HUGEPAGES_FOLDER} hugetlbfs " in (card.read(MOUNTS) or "")
    if is_mounted and pages != "0":
        return Need(name, f"{pages} hugepages", True, remedy)
    return Need(name, None, False, remedy)


def sfpi() -> Need:
    """Checks that the kernels' compiler is there, in the release that ttnn names."""
    installed = ttnn_release.sfpi_version()
    wanted = ttnn_release.sfpi_description().get("sfpi_version")
    is_right = installed is not None and wanted in (installed, None)
    return Need("SFPI", installed, is_right, f"`tt-sceneseg setup` gets release {wanted or 'that ttnn names'}")


def find_program(name: str) -> str | None:
    """Returns a program's path. It also looks where pip, uv and pipx put commands, which a service's PATH lacks."""
    tools_folder = os.path.expanduser(TOOLS_FOLDER)  # noqa: PTH111, since pathlib raises for a user with no home
    folders = [*os.get_exec_path(), str(Path(sys.executable).parent), tools_folder]
    return shutil.which(name, path=os.pathsep.join(folders))


def reset(program: str) -> Need:
    """Checks that the program of the reset command is there, and if it is tt-smi, that it can reset one card."""
    path = find_program(program)
    if Path(program).name != "tt-smi":
        return Need("the reset command", path, bool(path), f"{program} must be a program")
    version = _tt_smi_version(path) if path else None
    return Need("tt-smi", version, card.is_at_least(version, LEAST_TT_SMI), INSTALL_TT_SMI)


def _tt_smi_version(path: str) -> str:
    try:
        output = subprocess.check_output([path, "--version"], text=True, stderr=subprocess.DEVNULL, timeout=VERSION_S)
    except (OSError, subprocess.SubprocessError):
        return "of an unknown version"
    return output.strip()


def _reset_needs(reset_command: Sequence[str]) -> Iterator[Need]:
    """Yields the need for the reset command's program, and a warning for each flaw of a tt-smi that can be used."""
    program = reset_command[0] if reset_command else ""
    program_need = reset(program)
    yield program_need
    if Path(program).name != "tt-smi" or not program_need.met:
        return

    version = program_need.found
    if SKIP_ETHERNET in reset_command and not card.is_at_least(version, SKIPS_ETHERNET):
        remedy = f"after a reset it waits for Ethernet training, until our time limit if need be; {INSTALL_TT_SMI}"
        yield Need(SKIP_ETHERNET, f"of no effect in tt-smi {version}", False, remedy, vital=False)

    is_in_our_environment = Path(program).parent == Path(sys.executable).parent
    if not is_in_our_environment:
        return
    if broken_pins := _broken_pins(_requirements_of("tt-smi")):
        remedy = f"uninstall it here, and {INSTALL_TT_SMI}"
        yield Need("tt-smi", f"installed with {broken_pins}", False, remedy, vital=False)


def _requirements_of(package: str) -> list[str]:
    try:
        return importlib.metadata.requires(package) or []
    except importlib.metadata.PackageNotFoundError:
        return []


def _broken_pins(requirements: Iterable[str]) -> str:
    """Describes the packages that are installed in another release than a requirement pins. It is empty if none is."""
    descriptions = []
    for requirement in requirements:
        pin = PIN.fullmatch(requirement.strip())
        if pin is None:
            continue
        installed = ttnn_release.version(pin["package"])
        if installed not in (None, pin["release"]):
            descriptions.append(f"{pin['package']} {installed} in place of {pin['release']}")
    return " and ".join(descriptions)


def _triage() -> Need:
    """Checks that ttnn's triage script has the packages that it pins."""
    script = ttnn_release.triage_script()
    if script is None:
        return Need("triage", None, False, "it comes with ttnn's wheel", vital=False)
    requirements_file = script.with_name("requirements.txt")
    remedy = f"pip install -r {requirements_file}, and keep tt-smi in another environment, since it pins another tt-umd"
    if triage() is None:
        return Need("triage", None, False, remedy, vital=False)
    requirements = (card.read(requirements_file) or "").splitlines()
    if broken_pins := _broken_pins(requirements):
        return Need("triage", f"installed with {broken_pins}", False, remedy, vital=False)
    return Need("triage", "ready", True, remedy, vital=False)


def triage() -> str | None:
    """Returns the shell command for ttnn to run at a time-out, or None if triage is not installed.

    The command has a time limit of its own, since ttnn would wait for it without end.
    """
    script = ttnn_release.triage_script()
    if script is None or not all(importlib.util.find_spec(module) for module in TRIAGE_MODULES):
        return None
    time_limit = ["timeout", "-k", str(TRIAGE_GRACE_S), str(TRIAGE_S)]
    # Port 0 has no Inspector, so triage reads this worker's logs and not the live data of another card's.
    options = ["--disable-colors", "--disable-progress", "--inspector-rpc-port=0"]
    command = shlex.join([*time_limit, sys.executable, str(script), *options])
    return f"{command} > triage.txt 2>&1"
