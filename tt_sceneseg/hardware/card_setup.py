"""What a host needs before a night on a card. A reset would mend none of it."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tt_sceneseg.hardware import card, ttnn_release

MOUNTS = Path("/proc/mounts")
LEAST = {"tt-smi": "4.2.0", "firmware": "18.10.0", "driver": "2.0.0"}  # an older tt-smi takes no PCI address
TRIAGE_S = 120


class Need(NamedTuple):
    name: str
    found: str | None
    met: bool
    remedy: str
    vital: bool = True  # or else it is only worth a warning

    def __str__(self) -> str:
        return f"{self.name} is {self.found or 'missing'}: {self.remedy}"


def needs(address: str, reset_program: str) -> Iterator[Need]:
    node = card.DEVICES / str(card.number_of(address))
    usable = os.access(node, os.R_OK | os.W_OK)
    yield Need(str(node), "open to us" if usable else "closed to this user", usable, "give read and write access")
    chip = card.attribute(address, "device/device")
    name = "Blackhole" if chip == card.BLACKHOLE else f"not Blackhole but PCI device {chip}"
    yield Need("the chip", name, chip == card.BLACKHOLE, "kernels and estimates are made for Blackhole", vital=False)
    facts = card.describe(address)
    for part, how in (("driver", "install tt-kmd"), ("firmware", "use tt-flash for")):
        found = str(facts[part] or "unreadable")  # as on a hung card, which a reset may bring back
        yield Need(part, found, _is_recent(part, found), f"{how} {LEAST[part]} or later", vital=bool(facts[part]))
    memory = _host_memory(address)
    remedy = "turn the IOMMU on (not in passthrough), or reserve 1 GB hugepages and mount them on /dev/hugepages-1G"
    yield Need("IOMMU or hugepages", memory, bool(memory), remedy)
    yield reset(reset_program)
    if ttnn_release.folder():
        yield sfpi()
    yield Need(
        "triage",
        triage() and "ready",
        bool(triage()),
        "pip install -r triage/requirements.txt from site-packages",
        vital=False,
    )


def sfpi() -> Need:
    found, wanted = ttnn_release.sfpi_version(), ttnn_release.wanted_sfpi()
    remedy = (
        f"unpack release {wanted or 'that ttnn names'} of github.com/tenstorrent/sfpi as {ttnn_release.SYSTEM_SFPI}"
    )
    return Need("SFPI", found, bool(found) and wanted in (found, None), remedy)


def find_program(name: str) -> str | None:
    """A service's PATH seldom has the folder of our own Python, where pip puts commands."""
    return shutil.which(name) or shutil.which(name, path=str(Path(sys.executable).parent))


def triage() -> str | None:
    """The shell command for ttnn to run at a time-out. ttnn itself would wait for it without end."""
    script = ttnn_release.triage_script()
    if not (script and all(map(importlib.util.find_spec, ("ttexalens", "capnp")))):
        return None
    words = ["timeout", "-k", "5", str(TRIAGE_S), sys.executable, str(script), "--disable-colors", "--disable-progress"]
    # Port 0 has no Inspector, so triage reads this worker's logs and not the live data of another card's.
    return f"{shlex.join([*words, '--inspector-rpc-port=0'])} > triage.txt 2>&1"


def reset(program: str) -> Need:
    path = find_program(program)
    if Path(program).name != "tt-smi":
        return Need("the reset command", path, bool(path), f"{program} must be a program")
    found = path and "of an unknown version"
    with suppress(OSError, subprocess.SubprocessError):
        if path:
            found = subprocess.check_output(
                [path, "--version"], text=True, stderr=subprocess.DEVNULL, timeout=60
            ).strip()
    return Need("tt-smi", found, _is_recent("tt-smi", found or ""), f"pip install 'tt-smi>={LEAST['tt-smi']}'")


def _is_recent(part: str, version: str) -> bool:
    found, least = (tuple(map(int, re.findall(r"\d+", each)[:3])) for each in (version, LEAST[part]))
    return found >= least


def _host_memory(address: str) -> str | None:
    """As tt-umd looks for it."""
    if (card.attribute(address, "device/iommu_group/type") or "").startswith("DMA"):
        return "IOMMU"
    pages = card.read(card.SYS / "kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages") or "0"
    mounted = " /dev/hugepages-1G hugetlbfs " in (card.read(MOUNTS) or "")
    return f"{pages} hugepages" if mounted and pages != "0" else None
