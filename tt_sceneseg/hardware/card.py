"""Reads what the driver, tt-kmd, says about a card and about who has it open. Nothing here opens a device.

A chip is known by its PCI address. Its number, the N of /dev/tenstorrent/N, can change at a reset, and the integers of
TT_VISIBLE_DEVICES count in another order.
"""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tt_sceneseg.system.errors import InputError

DEVICES = Path("/dev/tenstorrent")
SYS = Path("/sys")
PROC = Path("/proc/driver/tenstorrent")
PCI_VENDOR = "0x1e52"  # Tenstorrent
BLACKHOLE = "0xb140"  # its PCI device id
VISIBLE = "TT_VISIBLE_DEVICES"

LISTS_HOLDERS = "2.5.0"  # the first driver that has PROC/N/pids
TRANSLATES_PIDS = "2.7.0"  # An older one lists a process by the id that it has inside its own container.
MONITORS = ("tt-smi", "tt-telemetry", "tt_telemetry_server", "tt-top", "tt-toplike", "prometheus-exporter", "nvtop")
MONITORS_VARIABLE = "TT_SCENESEG_MONITORS"
SHOWN_COMMAND_LENGTH = 80


class Holder(NamedTuple):
    """A process that has the card open, or something that may stand for such processes and cannot be identified.

    One that cannot be identified has pid 0. It may be only a monitor or nothing at all, so it does not keep a run off
    the card. It may also be somebody's work, so the card is never reset under it.
    """

    pid: int
    command: list[str]
    description: str = "a process outside this container"  # of one with pid 0, worded to follow "the card is open in"

    def __str__(self) -> str:
        if not self.pid:
            return self.description
        command_line = " ".join(self.command)[:SHOWN_COMMAND_LENGTH]
        return f"pid {self.pid} ({command_line or 'unknown'})"

    @property
    def is_monitor(self) -> bool:
        """Says whether it only watches the card. A tt-smi that is resetting some card does more, and is waited for."""
        # A script's name comes after its interpreter's. A process that has renamed itself has empty words.
        names = {Path(word).name for word in self.command[:2]} - {""}
        if "tt-smi" in names and any(map(_is_reset_option, self.command[1:])):
            return False
        users_monitors = os.environ.get(MONITORS_VARIABLE, "").split(",")
        return not names.isdisjoint([*MONITORS, *users_monitors])


def _is_reset_option(word: str) -> bool:
    return word.startswith("-r") or (word.startswith("-") and "reset" in word)


def read(path: Path) -> str | None:
    """Returns a small file's text without the space around it, or None if it cannot be read."""
    try:
        return path.read_text().strip()
    except OSError:
        return None


def is_at_least(version: str | None, least: str) -> bool:
    """Says whether a version is `least` or later, by its first three numbers. An unknown version is not."""

    def numbers(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)[:3]]

    return numbers(version or "") >= numbers(least)


def installed() -> bool:
    """Says whether the machine has a card, even one whose driver is gone."""
    if any(DEVICES.glob("[0-9]*")):
        return True
    vendor_files = SYS.glob("bus/pci/devices/*/vendor")
    return any(read(vendor_file) == PCI_VENDOR for vendor_file in vendor_files)


def addresses() -> dict[int, str]:
    """Returns the address of each card by its number, in PCI order.

    Only cards that have a node in /dev count, since a container's /sys also shows the others.
    """
    numbers = [int(node.name) for node in DEVICES.glob("*") if node.name.isdigit()]
    number_by_address = {}
    for number in numbers:
        link = _sys_folder(number) / "device"
        if link.exists():
            number_by_address[link.resolve().name] = number
    return {number: address for address, number in sorted(number_by_address.items())}


def allowed() -> dict[int, str]:
    """Returns those of `addresses()` that a scheduler has left us with TT_VISIBLE_DEVICES."""
    cards = addresses()
    if VISIBLE not in os.environ:
        return cards
    in_pci_order = list(cards.values())
    items = [item.strip() for item in os.environ[VISIBLE].split(",") if item.strip()]
    visible = set()
    for item in items:
        named = _addresses_named(item, in_pci_order)
        if not named:
            raise InputError(f"{VISIBLE} names {item!r}, and the cards here are: {', '.join(in_pci_order) or 'none'}")
        visible.update(named)
    return {number: address for number, address in cards.items() if address in visible}


def _addresses_named(item: str, in_pci_order: list[str]) -> list[str]:
    """Reads one item of TT_VISIBLE_DEVICES as tt-umd does: it is an index in PCI order, or a part of an address."""
    if not item.isdecimal():
        return [address for address in in_pci_order if item in address]
    if int(item) < len(in_pci_order):
        return [in_pci_order[int(item)]]
    return []


def number_of(address: str) -> int | None:
    """Returns the number that the card has at this moment, or None if the driver does not have the card."""
    for link in SYS.glob("class/tenstorrent/tenstorrent!*/device"):
        if link.resolve().name == address:
            return int(link.parent.name.removeprefix("tenstorrent!"))
    return None


def _sys_folder(number: int) -> Path:
    return SYS / "class" / "tenstorrent" / f"tenstorrent!{number}"


def attribute(address: str, name: str) -> str | None:
    """Returns the text of a file in the card's folder in /sys, or None if it cannot be read."""
    number = number_of(address)
    if number is None:
        return None
    return read(_sys_folder(number) / name)


def driver_version() -> str | None:
    return read(SYS / "module" / "tenstorrent" / "version")


def firmware_version(address: str) -> str | None:
    return attribute(address, "tt_fw_bundle_ver")


def is_p300(address: str) -> bool:
    card_type = attribute(address, "tt_card_type") or ""
    return card_type.startswith("p300")


def clock_mhz(address: str) -> int | None:
    clock = attribute(address, "tt_aiclk") or ""
    return int(clock) if clock.isdigit() else None


def describe(address: str) -> dict[str, str | int | None]:
    """Returns the result columns that say which board this is, and what it runs."""
    return {
        "board_id": _board_id(address),
        "pci_address": address,
        "firmware": firmware_version(address),
        "driver": driver_version(),
        "clock_mhz": clock_mhz(address),
    }


def _board_id(address: str) -> str:
    """Returns the name that the chip's history is kept under, which is its board's serial number where there is one."""
    serial = attribute(address, "tt_serial")
    if not serial:
        return f"card{number_of(address) or 0}"
    if is_p300(address):  # Both its chips have the same serial number.
        return f"{serial}-{attribute(address, 'tt_asic_id') or address}"
    return serial


def holders(address: str) -> list[Holder]:
    """Returns who has the card open, whether or not they took our lock. It is empty only if that is surely nobody."""
    node = DEVICES / str(number_of(address))
    listed = listed_pids(address)
    if listed is None:
        # We can look only into our own user's processes, and only inside our container. There may always be more.
        seen = [Holder(pid, _command_of(pid)) for pid in psutil.pids() if _times_opened(node, pid)]
        return [*seen, Holder(0, [], f"an unknown number of processes, since {_why_not_listed(address)}")]
    return [_identify(pid, times_listed, node) for pid, times_listed in sorted(Counter(listed).items())]


def listed_pids(address: str) -> list[int] | None:
    """Returns the driver's list, which has a process id for each time that the card is open, or None without one."""
    text = read(_list_of_pids(address))
    if text is None:
        return None
    words = text.split()
    if not all(word.isdecimal() for word in words):
        return None
    return [int(word) for word in words]


def _list_of_pids(address: str) -> Path:
    return PROC / str(number_of(address)) / "pids"


def _why_not_listed(address: str) -> str:
    if number_of(address) is None:
        return f"the driver has no card at {address}"
    version = driver_version()
    if version and not is_at_least(version, LISTS_HOLDERS):
        return f"tt-kmd {version} does not list them ({LISTS_HOLDERS} and later do)"
    return f"{_list_of_pids(address)} cannot be read"


def _identify(pid: int, times_listed: int, node: Path) -> Holder:
    """Makes a Holder of an id in the driver's list.

    With an older driver, another container's process may have the id that a monitor has here. So there a monitor is
    believed only if we can see that it has the card open as often as the list says.
    """
    holder = Holder(pid, _command_of(pid))
    if not holder.is_monitor or is_at_least(driver_version(), TRANSLATES_PIDS):
        return holder
    if _times_opened(node, pid) >= times_listed:
        return holder
    doubt = f"{holder}, or in another container's pid {pid}, which tt-kmd tells apart only from {TRANSLATES_PIDS}"
    return Holder(0, [], doubt)


def _times_opened(node: Path, pid: int) -> int:
    """Counts the process's file descriptors for the node. For a process that we may not look into, that is 0."""
    times = 0
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # It has just been closed.
                if descriptor.readlink() == node:
                    times += 1
    return times


def _command_of(pid: int) -> list[str]:
    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []
