"""Stand-ins for the driver's files, laid out as tt-kmd makes them, and for tt-smi, with what their tests share."""

import shutil
import sys
import warnings

import pytest

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind, Job, Probe, Request, Step

# The cards' addresses, in PCI order.
FIRST = "0000:0a:00.0"
SECOND = "0000:c1:00.0"
HANG = Fault(FaultKind.HANG, "no answer", Activity("first call", Blame.KERNEL))
REQUEST = Request(Job(Probe("p", "p"), "a", {}), Step.EXECUTE, ("kernel",))
WITHOUT_TTNN = pytest.mark.filterwarnings("ignore:triage is missing", "ignore:ttnn None is untested")

TT_SMI = """\
#!{python}
import os, sys
from pathlib import Path

if sys.argv[1:] == ["--version"]:
    print("{version}")
    sys.exit()
address = sys.argv[2]
if address not in os.environ.get("TT_VISIBLE_DEVICES", address).split(","):
    sys.exit()  # A hidden card is skipped.
with Path("{root}", "resets").open("a") as log:
    print(*sys.argv[1:], file=log)
"""


class Host:
    """A machine under one folder, with a recent driver and tt-smi, and at first no card."""

    def __init__(self, root):
        self.root = root
        self.sys = root / "sys"
        self.dev = root / "dev"
        self.proc = root / "proc"
        self.driver("2.7.0")
        self.tt_smi("6.2.1")
        self.write(root / "mounts", "")

    @staticmethod
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def driver(self, version):
        """Sets the driver's version. Before 2.5.0 it has no lists of processes, so those of plugged cards go."""
        self.write(self.sys / "module/tenstorrent/version", version)
        major, minor = version.split(".")[:2]
        if (int(major), int(minor)) < (2, 5):
            shutil.rmtree(self.proc, ignore_errors=True)

    def tt_smi(self, version):
        """Installs a tt-smi that only notes its arguments, which `resets` gives back."""
        program = self.root / "bin/tt-smi"
        self.write(program, TT_SMI.format(python=sys.executable, version=version, root=self.root))
        program.chmod(0o755)

    def folder(self, number):
        """Returns the card's folder in /sys."""
        return self.sys / f"class/tenstorrent/tenstorrent!{number}"

    def plug(self, number, address, kind="p150a", serial=None, node=True):
        """Adds a healthy Blackhole behind an IOMMU, which nobody has open."""
        pci_folder = self.sys / "bus/pci/devices" / address
        self.write(pci_folder / "vendor", "0x1e52")
        self.write(pci_folder / "device", "0xb140")
        self.write(pci_folder / "iommu_group/type", "DMA-FQ")

        bus = address.split(":")[1]
        attributes = {
            "tt_serial": serial or f"S{bus}",
            "tt_asic_id": f"A{bus}",
            "tt_card_type": kind,
            "tt_fw_bundle_ver": "19.4.0.0",
            "tt_aiclk": 1350,
        }
        for name, text in attributes.items():
            self.write(self.folder(number) / name, text)
        (self.folder(number) / "device").symlink_to(pci_folder)
        self.open_in(number)
        if node:
            self.write(self.dev / str(number), "")

    def unplug(self, number):
        shutil.rmtree(self.folder(number))
        (self.dev / str(number)).unlink()

    def list_of_pids(self, number):
        return self.proc / str(number) / "pids"

    def open_in(self, number, *pids):
        """Makes the driver list these processes, and no others, as having the card open."""
        self.write(self.list_of_pids(number), "\n".join(map(str, pids)))

    def resets(self):
        """Returns the arguments of each reset so far."""
        log = self.root / "resets"
        return log.read_text().splitlines() if log.exists() else []


def choose_card_0():
    """Returns the target, and the warnings about its set-up as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        target = choose_target("card")
    return target, "\n".join(str(warning.message) for warning in caught)
