"""`tt-sceneseg doctor`: what is installed, what is missing, and how to get it. It opens no device."""

import os
import platform
from contextlib import suppress

from flows.common import terminal
from flows.server import own_server
from tt_sceneseg.hardware import card, card_setup
from tt_sceneseg.hardware.card_setup import Need
from tt_sceneseg.hardware.target import SIMULATOR, Card, choose_target
from tt_sceneseg.hardware.ttnn_release import version
from tt_sceneseg.probes.supplier import checked_weights
from tt_sceneseg.reference import assets
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError


def doctor(index: int = 0) -> int:
    """Returns 2 if a run with no other options would be refused."""
    rows = [[need.name, need.found or "missing", "" if need.met else need.remedy] for need in findings()]
    terminal.show_table(["", "found", "what to do"], rows)
    try:
        backend, found = choose_target("auto", index).name, checked_weights("auto")
    except InputError as error:
        terminal.show(f"A run would be refused: {error}", "bold red")
        return 2
    terminal.show(f"A run would use backend {backend}, and the weights in {found.path}.", "bold")
    if found.source == "seeded":
        terminal.show(f"{assets.STAND_IN_NOTICE} Give --weights, or set {assets.WEIGHTS_VARIABLE}.")
    return 0


def findings() -> list[Need]:
    def present(name: str, found: str | None, remedy: str = "") -> Need:
        return Need(name, found, bool(found), remedy)

    needs = [
        present("Python", platform.python_version()),
        *(present(name, version(name), "make setup") for name in ("torch", "prefect", "pyarrow")),
        present("ttnn", version("ttnn"), "make setup TTNN=1, with Python 3.10 or 3.12 on Linux"),
        card_setup.sfpi(),
        present("simulator", os.environ.get(SIMULATOR), "github.com/tenstorrent/ttsim/releases; see docs/setup.md"),
        present("Prefect server", own_server.users_server() or own_server.served() or f"our own, in {files.home()}"),
    ]
    if not (cards := card.addresses()):
        why = "load the tenstorrent driver (tt-kmd)" if card.installed() else "only backend card needs one"
        return [*needs, present("card", None, why), card_setup.reset("tt-smi")]
    for number, address in cards.items():
        kind, holders = card.attribute(address, "tt_card_type"), ", ".join(map(str, card.holders(address)))
        named = f"{kind} {card.describe(address)['board_id']} at {address}" + f", open in {holders}" * bool(holders)
        needs.append(present(f"card {number}", named))
        with suppress(InputError):  # which the verdict tells
            needs += [need._replace(name=f"  {need.name}") for need in Card(number, address).needs()]
    return needs
