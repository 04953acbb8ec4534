"""Defines what every target can be asked, and the CPU, which gives the default answer to all of it."""

import os
import shlex
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tt_sceneseg.hardware import card, card_setup
from tt_sceneseg.system.errors import InputError

RESET_VARIABLE = "TT_SCENESEG_RESET_COMMAND"
REUSING_MALLOC = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**30}:glibc.malloc.hugetlb=1"


class Pace(NamedTuple):
    """How calls are timed. Times are in the target's unit."""

    quick_below: float  # A call that is shorter than this is timed ten at a time.
    slow_above: float  # A case with a call that is longer than this gets `samples_if_slow`, and no warm-up.
    samples: int
    samples_if_slow: int
    warm_up: int  # replays that do not count; a simulator has no caches to fill


@dataclass(frozen=True)
class Target:
    """One device of some kind. The class says what holds for the kind, and the fields say which device it is."""

    index: int = 0  # the N of `--device N`
    address: str = ""  # a card's, on the PCI bus
    printing: bool = False  # The kernels' DPRINT goes to DPRINT_FILE in the worker's folder.

    name: ClassVar[str]  # of its backend
    pace: ClassVar[Pace]
    on_device: ClassVar[bool] = False  # It runs Tensix programs, be it a card or a simulator.
    simulated: ClassVar[bool] = False
    has_watcher: ClassVar[bool] = False
    time_unit: ClassVar[str] = "ns"
    time_source: ClassVar[str | None] = None  # Times of different sources are different series.
    repeats: ClassVar[int] = 20  # calls of the `repeat` check
    patience: ClassVar[int] = 1  # An expensive case gets this many times the time limit.
    default_reset: ClassVar[str] = ""  # A new worker is all the reset that a simulator or the CPU needs.
    rival_variables: ClassVar[tuple[str, ...]] = ()  # With one of these, ttnn would open another device in its place.

    @property
    def has_traces(self) -> bool:
        """Says whether calls can be recorded and replayed."""
        return True

    @property
    def gates_prediction(self) -> bool:
        """Says whether an output that is not as predicted fails its case."""
        return self.simulated

    @property
    def lock_name(self) -> str:
        return f"{self.name}{self.index}"

    def located(self) -> "Target":
        """Returns the target with whatever names its device for good, such as a card's address."""
        return self

    def ticks_per_unit(self) -> float:
        """Returns how many ticks of the device's clock make one `time_unit` at this moment."""
        return 1

    def require(self) -> None:
        """Raises InputError unless this Python can open the device, and it can be reset."""
        self.require_device()

    def require_device(self) -> None:
        """The same for another Python, whose ttnn we know nothing of."""
        self.reset_command()

    def ttnn_defaults(self) -> dict[str, str]:
        """Returns the environment that ttnn needs here. The user's own settings go before these."""
        return {}

    def default_grid(self) -> dict[str, str]:
        """Returns the environment that sets the grid of a device which we open. The user's own setting goes before it.

        It is no part of `environment`, so a program of the user's that we only watch keeps its grid.
        """
        return {}

    def selection(self) -> dict[str, str]:
        """Returns the variables that name this device to ttnn."""
        return {}

    def select(self, env: MutableMapping[str, str]) -> None:
        """Changes an environment so that ttnn opens this device and no other."""
        env.update(self.selection())
        for name in self.rival_variables:
            env.pop(name, None)

    def environment(self, watcher: bool) -> dict[str, str]:
        """Returns the whole environment of a worker, with or without the watcher."""
        env = dict(os.environ)
        self.select(env)
        env.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Spinning threads make torch 50 times slower on a busy host.
        env.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # numpy's threads would spin after each product, too.
        return env

    def identity(self) -> dict[str, Any]:
        """Returns the result columns that say which board this is."""
        return {}

    def holders(self) -> list[card.Holder]:
        """Returns the processes that have the device open, whether or not they took our lock.

        Where that cannot be known, the list has a holder with pid 0 that says why. Never reset a device under one.
        """
        return []

    def reset_command(self) -> list[str]:
        """Returns the words of the command that resets the device, or no words if it needs no reset."""
        try:
            template = shlex.split(os.environ.get(RESET_VARIABLE) or self.default_reset)
        except ValueError as error:
            raise InputError(f"{RESET_VARIABLE} is not a command: {error}") from None
        if not template:
            return []
        number = str(self._current_number())
        words = [word.replace("{device}", number).replace("{address}", self.address) for word in template]
        program, *arguments = words
        return [card_setup.find_program(program) or program, *arguments]

    def _current_number(self) -> int:
        """Returns the device's number at this moment. An earlier reset may have given a card another than `index`."""
        if not self.address:
            return self.index
        number = card.number_of(self.address)
        return self.index if number is None else number


class Cpu(Target):
    """Ordinary torch on the host."""

    name = "cpu"
    pace = Pace(quick_below=1e6, slow_above=2e8, samples=15, samples_if_slow=2, warm_up=1)

    def environment(self, watcher: bool) -> dict[str, str]:
        """Also has malloc reuse large blocks. Fresh pages cost a quarter of a night, and cannot be soiled."""
        return {"GLIBC_TUNABLES": REUSING_MALLOC} | super().environment(watcher)
