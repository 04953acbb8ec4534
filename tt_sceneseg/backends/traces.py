"""What a backend's trace offers, and how its time is read from the device's clock."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from tt_sceneseg.hardware.formats import Tensor

WORD_RANGE = 2**32


class Timing(NamedTuple):
    """How long one call took."""

    ticks: float  # of the device's clock; for torch, nanoseconds
    host_ns: float  # from the host's request until it hears of the end
    outputs: Sequence[Tensor] = ()  # of each call, if the replay did not leave them in the trace's own


class Trace(Protocol):
    """Calls that were recorded once. A replay reads and writes the same buffers as they did."""

    outputs: list[Tensor]  # one for each call

    def replay(self) -> None:
        """Run the calls again, and wait for them."""

    def start(self) -> Callable[[], None]:
        """Begin a replay. The function that is returned must be called before the outputs are read."""

    def time(self) -> Timing:
        """Replay the calls, and say how long one of them took on average."""

    def release(self) -> None:
        """Free the recording."""


def ticks_of_work(stamps: Sequence[Sequence[int]]) -> int:
    """Return the ticks that the work took, from two readings of the clock before it and one after it.

    Each reading is a low and a high word, which may have come back as signed numbers.
    """
    first, before_work, after_work = (low % WORD_RANGE + high % WORD_RANGE * WORD_RANGE for low, high in stamps)
    cost_of_a_stamp = before_work - first
    return after_work - before_work - cost_of_a_stamp
