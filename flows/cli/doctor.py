"""`tt-sceneseg doctor`: what is installed, what is missing, and how to get it. It opens no device."""

import platform
from contextlib import suppress

from flows.cli.exits import BAD_INPUT
from flows.common import terminal
from flows.server import own_server, users_server
from tt_sceneseg.hardware import card, card_setup
from tt_sceneseg.hardware.card_setup import Need
from tt_sceneseg.hardware.target import Card, Simulator, choose_target
from tt_sceneseg.hardware.ttnn_release import version
from tt_sceneseg.probes.supplier import checked_weights
from tt_sceneseg.reference import assets
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError


def doctor(device: int = 0) -> int:
    """Show the set-up. Return 2 if a run with no other options would be refused, and else 0."""
    rows = [[need.name, need.found or "missing", "" if need.met else need.remedy] for need in needs()]
    terminal.show_table(["", "found", "what to do"], rows)
    try:
        target = choose_target("auto", device)
        weights = checked_weights("auto")
    except InputError as error:
        terminal.show(f"A run would be refused: {error}", "bold red")
        return BAD_INPUT
    terminal.show(f"A run would use backend {target.name}, and the weights in {weights.path}.", "bold")
    if weights.source in assets.NOTICES:
        terminal.show(f"{assets.NOTICES[weights.source]} Give --weights, or set {assets.WEIGHTS_VARIABLE}.")
    return 0


def needs() -> list[Need]:
    """List all that a run may need, with what this host has of it."""
    return [*_software(), *_cards()]


def _software() -> list[Need]:
    simulator = Simulator().path
    server = users_server.url() or own_server.served() or f"our own, in {files.home()}"
    return [
        _present("Python", platform.python_version()),
        *(_present(name, version(name), "make setup") for name in ("torch", "prefect", "pyarrow")),
        _present("ttnn", version("ttnn"), "make setup TTNN=1, with Python 3.10 or 3.12 on Linux"),
        card_setup.sfpi(),
        _present("simulator", str(simulator) if simulator.exists() else None, "`tt-sceneseg setup` gets ttsim"),
        _present("Prefect server", server),
    ]


def _cards() -> list[Need]:
    addresses = card.addresses()
    if not addresses:
        remedy = "load the tenstorrent driver (tt-kmd)" if card.installed() else "only backend card needs one"
        return [_present("card", None, remedy), card_setup.reset("tt-smi")]
    lines = []
    for number, address in addresses.items():
        lines.append(_present(f"card {number}", _description(address)))
        with suppress(InputError):  # the last line of `doctor` tells of it
            lines += [need._replace(name=f"  {need.name}") for need in Card(number, address).needs()]
    return lines


def _description(address: str) -> str:
    kind = card.attribute(address, "tt_card_type")
    description = f"{kind} {card.describe(address)['board_id']} at {address}"
    holders = card.holders(address)
    if holders:
        description += f", open in {', '.join(map(str, holders))}"
    return description


def _present(name: str, found: str | None, remedy: str = "") -> Need:
    """Make a need that is met if anything is found."""
    return Need(name, found, bool(found), remedy)
