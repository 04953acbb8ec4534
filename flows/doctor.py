"""`tt-sceneseg doctor`: what is installed, what is missing, and how to get it. It opens no device."""

import os
import platform
import shutil

from flows import server, terminal
from tt_sceneseg import card, files
from tt_sceneseg.errors import InputError
from tt_sceneseg.harness import provenance
from tt_sceneseg.harness.plan import checked_weights
from tt_sceneseg.reference import assets
from tt_sceneseg.target import choose_target


def doctor() -> int:
    """Returns 2 if a run with no options would be refused."""
    cards = ", ".join(sorted(str(each) for each in card.DEVICES.glob("[0-9]*")))
    no_card = "load the tenstorrent driver (tt-kmd)" if card.installed() else "only backend card needs one"
    findings = [
        ("Python", platform.python_version(), ""),
        *((name, provenance.version(name), "make setup") for name in ("torch", "prefect", "pyarrow")),
        ("ttnn", provenance.version("ttnn"), "make setup TTNN=1, with Python 3.10 or 3.12 on Linux"),
        (
            "SFPI",
            provenance.sfpi_version(),
            "unpack ttnn's release from github.com/tenstorrent/sfpi as /opt/tenstorrent/sfpi",
        ),
        ("card", cards, no_card),
        ("tt-smi", shutil.which("tt-smi"), "pip install tt-smi; it resets a hung card"),
        ("simulator", os.environ.get("TT_METAL_SIMULATOR"), "github.com/tenstorrent/ttsim/releases; see docs/setup.md"),
        ("Prefect server", server.users_server() or server.served() or f"our own, in {files.home()}", ""),
    ]
    terminal.show_table(
        ["", "found", "how to get it"],
        [[name, found or "missing", "" if found else how] for name, found, how in findings],
    )
    try:
        backend, found = choose_target().name, checked_weights("auto")
    except InputError as error:
        terminal.show(f"A run would be refused: {error}", "bold red")
        return 2
    terminal.show(f"A run would use backend {backend}, and the weights in {found.path}.", "bold")
    if found.source == "seeded":
        terminal.show(f"{assets.STAND_IN_NOTICE} Give --weights, or set {assets.WEIGHTS_VARIABLE}.")
    return 0
