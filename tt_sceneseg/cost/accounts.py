"""All that is told of one custom launch: its work, its time in words, and its timeline."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tt_sceneseg.cost.counting import work_of
from tt_sceneseg.cost.cycles import explanation, trace_file
from tt_sceneseg.cost.cycles.costs import CLOCK_GHZ
from tt_sceneseg.cost.cycles.measured import measured_timeline
from tt_sceneseg.cost.cycles.simulation import simulate
from tt_sceneseg.cost.cycles.timeline import Timeline
from tt_sceneseg.cost.work import Estimate, Work
from tt_sceneseg.program.inspection.inspector import Inspection
from tt_sceneseg.program.instrument.events import Core, LaunchRecord

ESTIMATED = "estimated"
MEASURED = "measured"


@dataclass(frozen=True)
class Account:
    """Each part is worked out when it is first asked for."""

    record: LaunchRecord
    clocked: LaunchRecord | None = None  # from a card, by the build that counts no cycles
    stands_for: Mapping[Core, int] | None = None  # how many cores each recorded one does, if not all were run

    @classmethod
    def of(cls, inspection: Inspection) -> "Account | None":
        """There is none for a launch that was not wholly recorded, or whose cycles were not counted."""
        return cls(inspection.record, inspection.clocked) if inspection.record and inspection.counts_cycles else None

    @cached_property
    def timeline(self) -> Timeline:
        return self._simulated()

    @cached_property
    def work(self) -> Work:
        modelled = Estimate(self.timeline.cycles / CLOCK_GHZ, explanation.bound_of(self.timeline))
        return work_of(self.record, modelled, self.stands_for)

    @cached_property
    def sentences(self) -> list[str]:
        """The first has the estimated time, and follows the launch's name. The others have the details."""
        sentences = list(explanation.sentences(self.record, self._cores, self.timeline, self._simulated))
        if self._measured:
            time = explanation.microseconds(self._measured.cycles)
            error = self.timeline.cycles / max(self._measured.cycles, 1) - 1
            sentences.insert(
                1, f"By the card's clock they took {time} while being recorded: the model is {error:+.0%} off"
            )
        return sentences

    def trace(self) -> dict[str, Any]:
        """Return the content of a file for Perfetto. Its first process is the estimate of the core that ends last."""
        timelines = {ESTIMATED: self.timeline} | ({MEASURED: self._measured} if self._measured else {})
        times = {f"{kind_of_time}_ns": timeline.cycles / CLOCK_GHZ for kind_of_time, timeline in timelines.items()}
        return {
            "traceEvents": trace_file.trace_events(timelines, trace_file.cores_to_show(self.timeline)),
            "displayTimeUnit": "ns",
            "otherData": {"file": self._main_file, "sentences": self.sentences, **times},
        }

    def _simulated(self, doubled: Iterable[int] = ()) -> Timeline:
        return simulate(self.record, doubled, self._dram_share)

    @cached_property
    def _dram_share(self) -> float:
        """The part of the launch's DRAM traffic that the recorded cores make."""
        if not self.stands_for:
            return 1
        unknown = Estimate(0, "launch")
        of_all = work_of(self.record, unknown, self.stands_for).dram_bytes
        return work_of(self.record, unknown).dram_bytes / of_all if of_all else 1

    @property
    def _cores(self) -> int:
        return sum(self.stands_for.values()) if self.stands_for else len(self.record.cores)

    @property
    def _main_file(self) -> str:
        """The name of the C++ file in which most of the time goes."""
        cycles: Counter[str] = Counter()
        for span in self.timeline.critical_path():
            if span.site and not span.awaited:
                cycles[Path(span.site.file).name] += round(span.cycles)
        return max(cycles, key=cycles.__getitem__, default="a launch")

    @cached_property
    def _measured(self) -> Timeline | None:
        return measured_timeline(self.clocked) if self.clocked else None
