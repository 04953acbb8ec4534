"""What a run measures on. Code asks the target; it does not compare backend names or read the environment."""

import os
import shlex
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from tt_sceneseg.hardware import card, card_setup, ttnn_release
from tt_sceneseg.system.errors import InputError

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
    address: str = ""  # a card's, on the PCI bus
    printing: bool = False  # the kernels' DPRINT goes to DPRINT_FILE in the worker's folder

    name: ClassVar[str]
    pace: ClassVar[Pace]
    on_device: ClassVar[bool] = False
    simulated: ClassVar[bool] = False
    has_watcher: ClassVar[bool] = False
    time_unit: ClassVar[str] = "ns"
    time_source: ClassVar[str | None] = None  # times of different sources are different series
    repeats: ClassVar[int] = 20  # calls of the `repeat` check
    patience: ClassVar[int] = 1  # an expensive case gets this many times the time limit
    default_reset: ClassVar[str] = ""  # a new worker is all the reset that a simulator or the CPU needs

    @property
    def has_traces(self) -> bool:
        return True

    @property
    def gates_prediction(self) -> bool:
        return self.simulated

    @property
    def lock_name(self) -> str:
        return f"{self.name}{self.index}"

    def located(self) -> "Target":
        """With whatever names the device for good."""
        return self

    def ticks_per_unit(self) -> float:
        """Of the device's clock, now."""
        return 1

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

    def holders(self) -> list[card.Holder]:
        """The processes that have the device open, whether or not they took our lock."""
        return []

    def reset_command(self) -> list[str]:
        try:
            words = shlex.split(os.environ.get(RESET_VARIABLE) or self.default_reset)
        except ValueError as error:
            raise InputError(f"{RESET_VARIABLE} is not a command: {error}") from None
        number = card.number_of(self.address) if self.address else None
        words = [word.replace("{device}", str(self.index if number is None else number)) for word in words]
        words[:1] = [card_setup.find_program(program) or program for program in words[:1]]
        return [word.replace("{address}", self.address) for word in words]


class Cpu(Target):
    name, pace = "cpu", Pace(1e6, 2e8, 15, 2, 1)


class Tensix(Target):
    """A target that ttnn drives."""

    on_device = has_watcher = True
    has_triage: ClassVar[bool] = False
    operation_timeout_s: ClassVar[int]  # ttnn's limit on a wait for the device; compiling does not count

    @property
    def has_traces(self) -> bool:
        return SLOW_DISPATCH not in self.environment(watcher=False)

    def require(self) -> None:
        super().require()
        how = "`tt-sceneseg doctor` says how to get it"
        if not ttnn_release.folder():
            raise InputError(f"backend {self.name}: ttnn is not installed; {how}")
        if not ttnn_release.sfpi_folder():
            raise InputError(f"backend {self.name}: the SFPI compiler is missing; {how}")
        if (release := ttnn_release.version()) not in ttnn_release.TESTED:
            warnings.warn(f"ttnn {release} is untested; tested are {' and '.join(ttnn_release.TESTED)}", stacklevel=1)

    def ttnn_defaults(self) -> dict[str, str]:
        return QUIET_TTNN

    def environment(self, watcher: bool) -> dict[str, str]:
        env = self.ttnn_defaults() | super().environment(watcher)
        env.setdefault("TT_METAL_OPERATION_TIMEOUT_SECONDS", str(self.operation_timeout_s))
        if self.has_triage and (triage := card_setup.triage()):
            env.setdefault("TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE", triage)
        if self.printing:
            env |= {DPRINT_CORES: env.get(DPRINT_CORES, "worker"), "TT_METAL_DPRINT_FILE": DPRINT_FILE}
        if watcher and self.has_watcher:
            env.setdefault("TT_METAL_WATCHER", "2")
        else:
            env.pop("TT_METAL_WATCHER", None)  # any value turns it on, 0 too
        return env


class Card(Tensix):
    name, pace, operation_timeout_s = "card", Pace(1e6, 1e8, 15, 5, 1), 10
    default_reset = "tt-smi -r {address} --eth_train_skip"  # a bare -r would reset every card in the machine
    time_source, has_triage = "device", True

    @property
    def lock_name(self) -> str:
        return f"card-{self.address}"

    @property
    def gates_prediction(self) -> bool:
        return os.environ.get(PREDICTION_GATE) == "1"

    def located(self) -> Target:
        present, allowed = card.addresses(), card.allowed()
        if self.index in allowed:
            return replace(self, address=allowed[self.index])
        if (
            self.index == 0 and allowed and card.VISIBLE in os.environ
        ):  # a scheduler's job cannot know its card's number
            number, address = next(iter(allowed.items()))
            warnings.warn(f"{card.VISIBLE} hides card 0, so card {number} ({address}) is used", stacklevel=1)
            return replace(self, index=number, address=address)
        cause = f"is hidden by {card.VISIBLE}" if self.index in present else "does not exist"
        cause = (
            "has no entry in /sys" if self.index not in present and (card.DEVICES / str(self.index)).exists() else cause
        )
        hint = (
            f"the cards to be had are: {', '.join(map(str, allowed)) or 'none'}"
            if present
            else "is the tenstorrent driver loaded?"
        )
        raise InputError(f"backend card: {card.DEVICES / str(self.index)} {cause}; {hint}")

    def needs(self) -> list[card_setup.Need]:
        return list(card_setup.needs(self.address, "".join(self.reset_command()[:1])))

    def require(self) -> None:
        unmet = [need for need in self.needs() if not need.met]
        if faults := [str(need) for need in unmet if need.vital]:
            raise InputError(f"card {self.index} is not set up: {'; '.join(faults)}")
        super().require()
        for need in unmet:
            warnings.warn(str(need), stacklevel=1)

    def ticks_per_unit(self) -> float:
        if not (clock := card.clock_mhz(self.address)):
            raise RuntimeError("the driver does not give the card's clock, so its ticks cannot be turned into time")
        return clock / 1000

    def ttnn_defaults(self) -> dict[str, str]:
        descriptor = card.is_p300(self.address) and ttnn_release.single_chip_descriptor()
        return QUIET_TTNN | ({"TT_MESH_GRAPH_DESC_PATH": str(descriptor)} if descriptor else {})

    def selection(self) -> dict[str, str]:
        return {card.VISIBLE: self.address}

    def environment(self, watcher: bool) -> dict[str, str]:
        env = super().environment(watcher) | self.selection()
        env.pop(SIMULATOR, None)
        return env

    def identity(self) -> dict[str, Any]:
        return card.describe(self.address)

    def holders(self) -> list[card.Holder]:
        return card.holders(self.address)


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
    target = target_named(backend, index).located()
    target.require()
    return target
