"""The values that pass between a run and its worker. None holds an object of a probe's own."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tt_sceneseg.contract.context import Supply
from tt_sceneseg.contract.promise import Promise
from tt_sceneseg.contract.sizes import Draw

FIRST_CALL = "first call"  # an activity
EARLIER_PROGRAM = "earlier_program"  # a check, and so an activity too
LOOK_FOR_AN_INIT = "look for a missing init call, such as compute_kernel_hw_startup or an op's own"
LOOK_FOR_A_REGISTER_CALL = "look for a missing tile_regs_acquire, tile_regs_commit, tile_regs_wait or tile_regs_release"
STOP_AT_A_SEMAPHORE = re.compile(r"ERROR: \w+: tensix_sem")  # the one that hands the destination registers over
STOP_IN_THE_COMPUTE_UNITS = re.compile(r"ERROR: \w+: (?:tensix|math|mop)_")  # as ttsim words it
ANOTHER_OPS_MACRO = re.compile(r"mop_expander: (?:\w+_loop_len=0\b|flags=)")  # ttsim calls that unimplemented
STRAY_ACCESS = re.compile(r"rv32_mem_\w+: \d+-bit MMIO")  # seen from a kernel that lacked its start-up call
DEVICE_TIMEOUT = re.compile(r"ttnn timed out|TIMEOUT: device timeout")


class Step(Enum):
    """What a case goes through, in this order."""

    WATCHER = "watcher"  # a brief run under ttnn's watcher, which can explain a hang
    EXECUTE = "execute"  # every check
    TIMING = "timing"


class Blame(Enum):
    KERNEL = "kernel"
    PROBE = "probe"
    SETUP = "setup"
    DEVICE = "device"
    SIMULATOR = "simulator"


class FaultKind(Enum):
    HANG = "hang"
    CRASH = "crash"  # the worker died
    ERROR = "error"  # a Python exception
    COMPILE_ERROR = "compile_error"
    OPEN_FAILED = "open_failed"
    BUSY = "busy"
    UNSUPPORTED = "unsupported"


class Activity(NamedTuple):
    """What the worker is about to do, and so whose fault it is if it gets no further."""

    text: str
    blame: Blame
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.variant}: {self.text}" if self.variant else self.text


@dataclass(frozen=True)
class Fault:
    """Why an attempt did not reach its end."""

    kind: FaultKind
    reason: str
    activity: Activity
    evidence: Path | None = None  # the worker's folder
    by_watcher: bool = False  # the watcher stopped the device

    def __post_init__(self) -> None:
        """Do not excuse a missing init call, or a stray access to memory, as a limit of the simulator.

        At `earlier_program`, the simulator has already run the same kernel, after another program.
        """
        lacks_an_init = self.activity.text == EARLIER_PROGRAM or ANOTHER_OPS_MACRO.search(self.reason)
        if self.kind is FaultKind.UNSUPPORTED and (lacks_an_init or STRAY_ACCESS.search(self.reason)):
            object.__setattr__(self, "kind", FaultKind.CRASH)
            object.__setattr__(self, "activity", self.activity._replace(blame=Blame.KERNEL))

    def __str__(self) -> str:
        whose = "the probe is at fault: " if self.blame is Blame.PROBE else ""
        advice = f"; {self._advice}" if self._advice else ""
        return f"{whose}{self.reason} (at {self.activity}){advice}"

    @property
    def _advice(self) -> str | None:
        """What to look for. A missing init call can also stop the first call, which meets a blank state."""
        if self.kind not in (FaultKind.HANG, FaultKind.CRASH):
            return None
        if self.activity.text == EARLIER_PROGRAM:
            return LOOK_FOR_AN_INIT
        if self.activity.text != FIRST_CALL:
            return None
        if STOP_AT_A_SEMAPHORE.search(self.reason):
            return f"{LOOK_FOR_A_REGISTER_CALL}, and then {LOOK_FOR_AN_INIT}"
        if STOP_IN_THE_COMPUTE_UNITS.search(self.reason) or STRAY_ACCESS.search(self.reason):
            return LOOK_FOR_AN_INIT
        if DEVICE_TIMEOUT.search(self.reason):
            return f"if every wait has its push, {LOOK_FOR_AN_INIT}"
        return None

    @property
    def blame(self) -> Blame:
        return self.activity.blame

    @property
    def may_have_harmed_the_device(self) -> bool:
        if self.kind is FaultKind.ERROR:
            return self.blame is not Blame.PROBE
        return self.kind in (FaultKind.HANG, FaultKind.CRASH, FaultKind.OPEN_FAILED)

    @property
    def worth_retrying(self) -> bool:
        return self.may_have_harmed_the_device and self.blame is not Blame.PROBE


@dataclass(frozen=True)
class Probe:
    """A file with a function `cases(context)`."""

    name: str
    spec: str  # what --probe takes: a built-in name, or an absolute path
    module: str | None = None  # of a built-in one

    @property
    def family(self) -> str:
        """Probes of one family run in one worker. The built-in ones are one family, and each file is its own."""
        return "built-in" if self.module else self.spec


class SizesAsked(NamedTuple):
    """What a run asks of each probe that has a function `scan(context, size)`."""

    how_many: int = 0  # to draw
    named: tuple[str, ...] = ()  # the ids of single draws, in the order in which they are to run


@dataclass(frozen=True)
class Job:
    """A case, as the run knows it."""

    probe: Probe
    case: str
    promises: Mapping[str, Promise]  # of the variants to run, `stock` first
    smallest: bool = False
    takes_hours: bool = False
    labels: Mapping[str, Any] = field(default_factory=dict)  # the result columns that are known before it runs
    steps: tuple[Step, ...] = (Step.EXECUTE,)
    retries: int = 0
    watch_all: bool = False  # every check runs under the watcher, not only the first few
    prints: bool = False  # its probe's C++ uses DPRINT
    timing_s: float = 0  # samples are taken for at least this long
    case_class: str = ""  # cases of one class have their variants' code in common
    is_profile: bool = False  # it stands for its probe's function `profile`, which counts a whole frame's work
    listing_faults: tuple[Fault, ...] = ()  # if any, it stands for all the cases of a probe that could not be listed
    presumed_faults: Mapping[str, Fault] = field(default_factory=dict)  # of variants that are not worth a try
    draw: Draw | None = None  # if its probe's scan makes the case
    drawn_jobs: tuple["Job", ...] = ()  # if it is the case `scan`, which stands for these

    def __str__(self) -> str:
        return f"{self.probe.name} {self.case}"

    @property
    def is_from_scan(self) -> bool:
        return bool(self.draw or self.drawn_jobs)

    def steps_of(self, variant: str) -> tuple[Step, ...]:
        if self.promises[variant].timed:
            return self.steps
        return tuple(step for step in self.steps if step is not Step.TIMING)


@dataclass(frozen=True)
class Request:
    """One try at one step. Timing takes several variants, and the other steps one."""

    job: Job
    step: Step
    variants: tuple[str, ...]
    attempt: int = 1
    stock_is_broken: bool = False  # then it is not run as another variant's yardstick, where it would break again


class Wanted(NamedTuple):
    """A probe asks for a supply. The worker waits for it."""

    supply: Supply


class Progress(NamedTuple):
    """A line for the user about long work. It shows that the worker has not hung, so its time limit starts again."""

    text: str


class Done(NamedTuple):
    """The worker has done what it was asked."""

    result: Any


class Finding(NamedTuple):
    """The verdict of one check."""

    check: str
    problem: str | None
    own: bool = False  # the check is the probe's
    variant: str | None = None  # whom it is about, in a step that takes several
    replaces: bool = False  # it explains this check's earlier finding better, and takes its place


class Mismatch(NamedTuple):
    """The data on which a check failed."""

    arrays: list[np.ndarray]
    output: np.ndarray
    expected: np.ndarray


class Picture(NamedTuple):
    """An encoded image for the report."""

    suffix: str
    content: bytes


@dataclass(frozen=True)
class Measurement:
    """What was learnt of a variant. The worker sends it piece by piece, so that a hang loses nothing before it."""

    findings: tuple[Finding, ...] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    own_columns: Mapping[str, Any] = field(default_factory=dict)  # the probe's
    times: Mapping[str, list[float]] = field(default_factory=dict)  # by variant
    output: np.ndarray | None = None
    mismatch: Mismatch | None = None
    picture: Picture | None = None
    host_times: Mapping[str, float] = field(default_factory=dict)  # by variant, where `times` are the device's
    timed_mismatches: Mapping[str, Mismatch] = field(default_factory=dict)  # by variant
    timelines: bytes = b""  # of its custom launches, as their file has them

    def __add__(self, piece: "Measurement") -> "Measurement":
        """Later pieces win, except that the first mismatch is kept."""
        replaced = {finding.check for finding in piece.findings if finding.replaces}
        kept = tuple(finding for finding in self.findings if finding.check not in replaced)
        return Measurement(
            findings=kept + piece.findings,
            columns={**self.columns, **piece.columns},
            own_columns={**self.own_columns, **piece.own_columns},
            times={**self.times, **piece.times},
            output=self.output if piece.output is None else piece.output,
            mismatch=self.mismatch or piece.mismatch,
            picture=piece.picture or self.picture,
            host_times={**self.host_times, **piece.host_times},
            timed_mismatches={**self.timed_mismatches, **piece.timed_mismatches},
            timelines=piece.timelines or self.timelines,
        )

    @property
    def problems(self) -> dict[str, str]:
        """What is wrong, by check, in the order of finding. A missing init call explains the rest, so it leads."""
        findings = sorted(self.findings, key=lambda finding: LOOK_FOR_AN_INIT not in (finding.problem or ""))
        return {finding.check: finding.problem for finding in findings if finding.problem is not None}


def plain_text(text: object) -> str:
    """A probe's text as a real `str` that can be stored, whatever class or lone surrogates it had."""
    return str(text).encode(errors="backslashreplace").decode()
