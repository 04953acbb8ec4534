"""Defines the targets that simulate a card."""

import os
import sys
from pathlib import Path
from typing import Any

from tt_sceneseg.hardware.target.base import Pace
from tt_sceneseg.hardware.target.with_ttnn import GRID, SIMULATOR, SLOW_DISPATCH, Tensix
from tt_sceneseg.hardware.tensix import P150_GRID
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

TTSIM_VERSION = "1.10.0"  # that we test with, and download
SOC_DESCRIPTOR = "soc_descriptor.yaml"  # ttnn wants it beside ttsim's library


def downloaded_ttsim() -> Path:
    """Returns where `tt-sceneseg setup` puts ttsim's library."""
    return files.home() / "ttsim" / TTSIM_VERSION / "libttsim.so"


class Simulator(Tensix):
    """The simulator that TT_METAL_SIMULATOR names, or else our download of ttsim.

    Its times are simulated clocks, and not those of a card.
    """

    name = "sim"
    pace = Pace(quick_below=1e4, slow_above=1e4, samples=3, samples_if_slow=1, warm_up=0)
    simulated = True
    time_unit = "sim_clocks"
    operation_timeout_s = 300
    repeats = 4
    patience = 4  # An expensive case has hundreds of programs to compile on its first night.

    @property
    def path(self) -> Path:
        return Path(os.environ.get(SIMULATOR) or downloaded_ttsim()).absolute()

    def require_device(self) -> None:
        if not self.path.exists():
            given = os.environ.get(SIMULATOR) or "not set"
            raise InputError(
                f"backend sim: {SIMULATOR} must name a simulator, and is {given}; "
                "without that variable, the one that `tt-sceneseg setup` downloads is used"
            )
        if self.path.is_file() and not self.path.with_name(SOC_DESCRIPTOR).exists():
            raise InputError(f"backend sim: there is no {SOC_DESCRIPTOR} beside {self.path}")
        super().require_device()

    def ttnn_defaults(self) -> dict[str, str]:
        return super().ttnn_defaults() | {
            "TT_METAL_DISABLE_SFPLOADMACRO": "1",
            # The watcher trips on a dispatch core, and on ttnn's own reads from a DRAM bank that it does not know.
            "TT_METAL_WATCHER_DISABLE_DISPATCH": "1",
            "TT_METAL_WATCHER_DISABLE_SANITIZE_NOC": "1",
        }

    def default_grid(self) -> dict[str, str]:
        """Left to itself a simulator has 13 x 10 cores, which is more than a p150's firmware leaves."""
        width, height = P150_GRID
        return {GRID: f"{width - 1},{height - 1}"}

    def selection(self) -> dict[str, str]:
        return {SIMULATOR: str(self.path)}  # It is made absolute, since a worker runs in a folder of its own.

    def identity(self) -> dict[str, Any]:
        """Returns the simulator's name as the board, so that each simulator has a history of its own."""
        return {"board_id": type(self).__name__.lower()}


class Ttsim(Simulator):
    """Tenstorrent's own simulator, which is a shared library."""


class Wolfpine(Simulator):
    """The simulator from the package wolfpine, which is a folder. It has slow dispatch only, and so no traces."""

    has_watcher = False

    def ttnn_defaults(self) -> dict[str, str]:
        return super().ttnn_defaults() | {
            SLOW_DISPATCH: "1",
            "TT_SIMULATOR_LOCALHOST": "1",
            "WOLFPINE_PYTHON": sys.executable,
            "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(self.path / "cluster_descriptor.yaml"),
        }
