"""Defines what a card and the simulators have in common, which is that ttnn drives them."""

import warnings
from typing import ClassVar

from tt_sceneseg.hardware import card_setup, ttnn_release
from tt_sceneseg.hardware.target.base import Target
from tt_sceneseg.system.errors import InputError

# The variables by which ttnn is set up.
SIMULATOR = "TT_METAL_SIMULATOR"
SLOW_DISPATCH = "TT_METAL_SLOW_DISPATCH_MODE"
DPRINT_CORES = "TT_METAL_DPRINT_CORES"
WATCHER = "TT_METAL_WATCHER"
OPERATION_TIMEOUT = "TT_METAL_OPERATION_TIMEOUT_SECONDS"
GRID = "TT_METAL_CORE_GRID_OVERRIDE_TODEPRECATE"  # the x and y of the last core
QUIET_TTNN = {"TT_LOGGER_LEVEL": "error", "LOGURU_LEVEL": "ERROR", "TT_METAL_INSPECTOR_RPC": "0"}

DPRINT_FILE = "dprint.txt"
WATCHER_INTERVAL_S = 2


class Tensix(Target):
    """A target that ttnn drives."""

    on_device = True
    has_watcher = True
    has_triage: ClassVar[bool] = False
    operation_timeout_s: ClassVar[int]  # ttnn's limit on a wait for the device; compiling does not count

    @property
    def has_traces(self) -> bool:
        return SLOW_DISPATCH not in self.environment(watcher=False)

    def require(self) -> None:
        super().require()
        if not ttnn_release.folder():
            raise InputError(f"backend {self.name}: ttnn is not installed; `make setup TTNN=1` installs it")
        if not ttnn_release.sfpi_folder():
            raise InputError(f"backend {self.name}: the SFPI compiler is missing; `tt-sceneseg setup` gets it")
        release = ttnn_release.version()
        if release not in ttnn_release.TESTED:
            warnings.warn(f"ttnn {release} is untested; tested are {' and '.join(ttnn_release.TESTED)}", stacklevel=1)

    def ttnn_defaults(self) -> dict[str, str]:
        return dict(QUIET_TTNN)

    def environment(self, watcher: bool) -> dict[str, str]:
        env = self.ttnn_defaults() | super().environment(watcher)
        env.setdefault(OPERATION_TIMEOUT, str(self.operation_timeout_s))
        triage_command = card_setup.triage() if self.has_triage else None
        if triage_command:
            env.setdefault("TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE", triage_command)
        if self.printing:
            env.setdefault(DPRINT_CORES, "worker")
            env["TT_METAL_DPRINT_FILE"] = DPRINT_FILE
        if watcher and self.has_watcher:
            env.setdefault(WATCHER, str(WATCHER_INTERVAL_S))
        else:
            env.pop(WATCHER, None)  # Any value turns it on, even 0.
        return env
