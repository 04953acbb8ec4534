"""What a call launches on a device. ttnn_capture.py reads it from ttnn's graph capture."""

from collections.abc import Sequence
from dataclasses import dataclass

from tt_sceneseg.cost.work import Work
from tt_sceneseg.hardware.formats import Memory

FUSED_OP = "GenericOp"  # is in the name of each launch that is not one of ttnn's own


@dataclass(frozen=True)
class Launch:
    """One program, as ttnn's graph capture saw it."""

    name: str
    memory: Memory  # of its output
    rows: frozenset[int]  # the rows of the core grid in which it has circular buffers
    work: Work | None  # None for a custom program, of which the capture knows nothing


@dataclass(frozen=True)
class Call:
    """A call of a ttnn function that launched something."""

    op: str
    launches: list[Launch]


@dataclass(frozen=True)
class Capture:
    """All the ttnn calls that one captured call made."""

    calls: list[Call]
    peak_l1_bytes: int  # on one core

    @property
    def launches(self) -> list[Launch]:
        return [launch for call in self.calls for launch in call.launches]

    def work(self, custom: Sequence[Work]) -> list[Work]:
        """Return the work of every launch, given that of the custom ones in their order."""
        custom_work = iter(custom)
        return [launch.work or next(custom_work) for launch in self.launches]
