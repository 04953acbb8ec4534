"""What the driver says about a card. Nothing here opens a device.

A chip is known by its PCI address. The N of /dev/tenstorrent/N can change at a reset, and the integers of
TT_VISIBLE_DEVICES count in another order.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tt_sceneseg.system.errors import InputError

DEVICES = Path("/dev/tenstorrent")
SYS = Path("/sys")
PROC = Path("/proc/driver/tenstorrent")
PCI_VENDOR, BLACKHOLE = "0x1e52", "0xb140"
VISIBLE, MONITORS_VARIABLE = "TT_VISIBLE_DEVICES", "TT_SCENESEG_MONITORS"
MONITORS = ("tt-smi", "tt-telemetry", "tt_telemetry_server", "tt-top", "tt-toplike", "prometheus-exporter", "nvtop")


class Holder(NamedTuple):
    """A process that has the card open."""

    pid: int  # 0 if it is outside our container
    command: list[str]

    def __str__(self) -> str:
        return (
            f"pid {self.pid} ({' '.join(self.command)[:80] or 'unknown'})"
            if self.pid
            else "a process outside this container"
        )

    @property
    def is_monitor(self) -> bool:
        """A tt-smi that is resetting some card is none: it is waited for."""
        names = {Path(word).name for word in self.command[:2]}  # a script comes after its interpreter
        known = {*MONITORS, *os.environ.get(MONITORS_VARIABLE, "").split(",")}
        resets = "tt-smi" in names and any(
            word == "-r" or "reset" in word for word in self.command[1:] if word[:1] == "-"
        )
        return bool(names & known) and not resets


def read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except OSError:
        return None


def installed() -> bool:
    """Whether the machine has a card, even one whose driver is gone."""
    vendors = (SYS / "bus" / "pci" / "devices").glob("*/vendor")
    return any(DEVICES.glob("[0-9]*")) or any(read(vendor) == PCI_VENDOR for vendor in vendors)


def _folder(number: int) -> Path:
    return SYS / "class" / "tenstorrent" / f"tenstorrent!{number}"


def addresses() -> dict[int, str]:
    """Of the cards that have a node here, by number, in PCI order. A container's /sys also shows the others."""
    links = {int(node.name): _folder(int(node.name)) / "device" for node in DEVICES.glob("*") if node.name.isdigit()}
    found = {number: link.resolve().name for number, link in links.items() if link.exists()}
    return dict(sorted(found.items(), key=lambda pair: pair[1]))


def allowed() -> dict[int, str]:
    """Those that a scheduler has left us. As in tt-umd, an item is a place in PCI order, or a part of an address."""
    cards = addresses()
    if VISIBLE not in os.environ:
        return cards
    chosen = set()
    for item in filter(None, map(str.strip, os.environ[VISIBLE].split(","))):
        ordered = list(cards.values())
        if not (found := ordered[int(item) : int(item) + 1] if item.isdecimal() else [a for a in ordered if item in a]):
            raise InputError(f"{VISIBLE} names {item!r}, and the cards here are: {', '.join(ordered) or 'none'}")
        chosen.update(found)
    return {number: address for number, address in cards.items() if address in chosen}


def number_of(address: str) -> int | None:
    """As it is now."""
    links = (SYS / "class" / "tenstorrent").glob("tenstorrent!*/device")
    return next((int(link.parent.name.rpartition("!")[2]) for link in links if link.resolve().name == address), None)


def attribute(address: str, name: str) -> str | None:
    number = number_of(address)
    return None if number is None else read(_folder(number) / name)


def is_p300(address: str) -> bool:
    return (attribute(address, "tt_card_type") or "").startswith("p300")


def clock_mhz(address: str) -> int | None:
    clock = attribute(address, "tt_aiclk") or ""
    return int(clock) if clock.isdigit() else None


def describe(address: str) -> dict[str, str | int | None]:
    serial = attribute(address, "tt_serial")
    if serial and is_p300(address):  # both its chips have one serial number
        serial += f"-{attribute(address, 'tt_asic_id') or address}"
    return {
        "board_id": serial or f"card{number_of(address) or 0}",
        "pci_address": address,
        "firmware": attribute(address, "tt_fw_bundle_ver"),
        "driver": read(SYS / "module" / "tenstorrent" / "version"),
        "clock_mhz": clock_mhz(address),
    }


def holders(address: str) -> list[Holder]:
    """Whether or not they took our lock."""
    pids = (read(PROC / str(number_of(address)) / "pids") or "").split()
    return [Holder(pid, _command(pid)) for pid in sorted({int(pid) for pid in pids if pid.isdigit()})]


def _command(pid: int) -> list[str]:
    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []
