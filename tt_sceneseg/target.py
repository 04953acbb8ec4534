"""What a run measures on. Code asks the target; it does not compare backend names or read the environment."""

import importlib.util
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from tt_sceneseg import card
from tt_sceneseg.errors import InputError

RESET_VARIABLE = "TT_SCENESEG_RESET_COMMAND"
PREDICTION_GATE = "TT_SCENESEG_GATE_PREDICTION"
SIMULATOR, SLOW_DISPATCH = "TT_METAL_SIMULATOR", "TT_METAL_SLOW_DISPATCH_MODE"
DPRINT_CORES, DPRINT_FILE = "TT_METAL_DPRINT_CORES", "dprint.txt"
QUIET_TTNN = {"TT_LOGGER_LEVEL": "error", "LOGURU_LEVEL": "ERROR", "TT_METAL_INSPECTOR_RPC": "0"}


class Pace(NamedTuple):
    """How calls are timed. Times are in the target's unit."""

    quick: float  # a shorter call is timed ten at a time
    slow: float  # a case with a longer call gets `few` samples, and no warm-up
    samples: int
    few: int
    warm_up: int  # replays that do not count; a simulator has no caches to fill


@dataclass(frozen=True)
class Target:
    index: int = 0
    printing: bool = False  # the kernels' DPRINT goes to DPRINT_FILE in the worker's folder

    name: ClassVar[str]
    pace: ClassVar[Pace]
    on_device: ClassVar[bool] = False
    simulated: ClassVar[bool] = False
    has_watcher: ClassVar[bool] = False
    time_unit: ClassVar[str] = "ns"
    repeats: ClassVar[int] = 20  # calls of the `repeat` check
    patience: ClassVar[int] = 1  # an expensive case gets this many times the time limit
    default_reset: ClassVar[str] = ""  # a new worker is all the reset that a simulator or the CPU needs

    @property
    def has_traces(self) -> bool:
        return True

    @property
    def gates_prediction(self) -> bool:
        return self.simulated

    def require(self) -> None:
        """Raise InputError unless the device can be opened and reset."""
        self.reset_command()

    def ttnn_defaults(self) -> dict[str, str]:
        """The environment that ttnn needs here. The user's own settings go before these."""
        return {}

    def selection(self) -> dict[str, str]:
        """The environment that makes ttnn open this device and no other."""
        return {}

    def environment(self, watcher: bool) -> dict[str, str]:
        """That of a worker."""
        return {
            "OMP_WAIT_POLICY": "PASSIVE",
            **os.environ,
        }  # spinning threads make torch 50 times slower on a busy host

    def identity(self) -> dict[str, Any]:
        """The result columns that say which board this is."""
        return {}

    def holders(self) -> list[int]:
        """The processes that have the device open, whether or not they took our lock."""
        return []

    def reset_command(self) -> list[str]:
        try:
            words = shlex.split(os.environ.get(RESET_VARIABLE) or self.default_reset)
        except ValueError as error:
            raise InputError(f"{RESET_VARIABLE} is not a command: {error}") from None
        return [word.replace("{device}", str(self.index)) for word in words]


class Cpu(Target):
    name, pace = "cpu", Pace(1e6, 2e8, 15, 2, 1)


class Tensix(Target):
    """A target that ttnn drives."""

    on_device = has_watcher = True
    operation_timeout_s: ClassVar[int]  # ttnn's limit on a wait for the device; compiling does not count

    @property
    def has_traces(self) -> bool:
        return SLOW_DISPATCH not in self.environment(watcher=False)

    def require(self) -> None:
        super().require()
        how = "`tt-sceneseg doctor` says how to get it"
        if not importlib.util.find_spec("ttnn"):
            raise InputError(f"backend {self.name}: ttnn is not installed; {how}")
        if not sfpi_folder():
            raise InputError(f"backend {self.name}: the SFPI compiler is missing; {how}")

    def ttnn_defaults(self) -> dict[str, str]:
        return QUIET_TTNN

    def environment(self, watcher: bool) -> dict[str, str]:
        env = self.ttnn_defaults() | super().environment(watcher)
        env.setdefault("TT_METAL_OPERATION_TIMEOUT_SECONDS", str(self.operation_timeout_s))
        if self.printing:
            env |= {DPRINT_CORES: env.get(DPRINT_CORES, "worker"), "TT_METAL_DPRINT_FILE": DPRINT_FILE}
        if watcher and self.has_watcher:
            env.setdefault("TT_METAL_WATCHER", "2")
        else:
            env.pop("TT_METAL_WATCHER", None)  # any value turns it on, 0 too
        return env


class Card(Tensix):
    name, pace, operation_timeout_s = "card", Pace(1e6, 1e8, 15, 5, 1), 10
    default_reset = "tt-smi -r /dev/tenstorrent/{device}"  # a bare -r would reset every card in the machine

    @property
    def gates_prediction(self) -> bool:
        return os.environ.get(PREDICTION_GATE) == "1"

    def require(self) -> None:
        if not (path := card.DEVICES / str(self.index)).exists():
            raise InputError(f"backend card: {path} does not exist; is the tenstorrent driver loaded?")
        super().require()

    def selection(self) -> dict[str, str]:
        return {"TT_VISIBLE_DEVICES": str(self.index)}

    def environment(self, watcher: bool) -> dict[str, str]:
        env = super().environment(watcher)
        env.pop(SIMULATOR, None)
        if shutil.which("tt-triage"):
            env.setdefault("TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE", "tt-triage > triage.txt 2>&1")
        return env

    def identity(self) -> dict[str, Any]:
        return card.describe(self.index)

    def holders(self) -> list[int]:
        return card.users(self.index)


class Simulator(Tensix):
    name, pace, operation_timeout_s = "sim", Pace(1e4, 1e4, 3, 1, 0), 300
    simulated, time_unit, repeats = True, "sim_clocks", 4
    patience = 4  # an expensive case has hundreds of programs to compile on its first night

    @property
    def path(self) -> Path:
        return Path(os.environ[SIMULATOR]).absolute()

    def require(self) -> None:
        if not os.environ.get(SIMULATOR) or not self.path.exists():
            raise InputError(
                f"backend sim: {SIMULATOR} must name a simulator, and is {os.environ.get(SIMULATOR) or 'not set'}"
            )
        if self.path.is_file() and not self.path.with_name("soc_descriptor.yaml").exists():
            raise InputError(f"backend sim: there is no soc_descriptor.yaml beside {self.path}")
        super().require()

    def ttnn_defaults(self) -> dict[str, str]:
        return QUIET_TTNN | {
            "TT_METAL_DISABLE_SFPLOADMACRO": "1",
            # The watcher trips on a dispatch core, and on ttnn's own reads from a DRAM bank that it does not know.
            "TT_METAL_WATCHER_DISABLE_DISPATCH": "1",
            "TT_METAL_WATCHER_DISABLE_SANITIZE_NOC": "1",
        }

    def environment(self, watcher: bool) -> dict[str, str]:
        return super().environment(watcher) | {SIMULATOR: str(self.path)}

    def identity(self) -> dict[str, Any]:
        return {"board_id": type(self).__name__.lower()}


class Ttsim(Simulator):
    """Tenstorrent's own."""


class Wolfpine(Simulator):
    has_watcher = False

    def ttnn_defaults(self) -> dict[str, str]:
        return super().ttnn_defaults() | {
            SLOW_DISPATCH: "1",
            "TT_SIMULATOR_LOCALHOST": "1",
            "WOLFPINE_PYTHON": sys.executable,
            "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(self.path / "cluster_descriptor.yaml"),
        }


def target_named(backend: str = "auto", index: int = 0) -> Target:
    """`auto` is the first that is present of card, sim and cpu."""
    simulator = os.environ.get(SIMULATOR)
    if backend == "auto":
        backend = "card" if card.installed() else "sim" if simulator else "cpu"
    is_folder = bool(simulator and Path(simulator).is_dir())  # ttsim is a shared library, and wolfpine a folder
    kinds = {"card": Card, "sim": Wolfpine if is_folder else Ttsim, "cpu": Cpu}
    if backend not in kinds:
        raise InputError(f"the backend must be auto, card, sim or cpu, not {backend!r}")
    return kinds[backend](index)


def choose_target(backend: str = "auto", index: int = 0) -> Target:
    """One that is present but unusable is an error, never a reason to go on to the next."""
    target = target_named(backend, index)
    target.require()
    return target


def sfpi_folder() -> Path | None:
    spec = importlib.util.find_spec("ttnn")
    places = [Path(spec.origin).parent / "runtime" / "sfpi"] if spec and spec.origin else []
    return next((place for place in [*places, Path("/opt/tenstorrent/sfpi")] if (place / "compiler").is_dir()), None)
