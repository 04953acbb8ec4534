"""What can change in a series, and the record of one change."""

from typing import Any, NamedTuple

from tt_sceneseg.results.store.schema import CHECKS

TIMES = {"time": "time", "host_time": "host time"}  # columns, and what they are called
WORK = {
    "macs": "multiply-adds",
    "dram_bytes": "DRAM bytes",
    "programs": "programs",
    "vector_cycles": "vector cycles",
    "transfers": "transfers",
}
BISECTABLE = ("status", "checks", "error", "work", "time")  # the gravest first
BASELINES = ("stock", "plain")  # the variants that are made of stock ops
CHECKS_AND_COUNTS = {check: f"check_{check}" for check in CHECKS} | {count: count for count in WORK}  # their columns
UNTIMED_EMULATION_SINCE = 3  # the format version from which a form that only emulates a device has no time on `cpu`

MACHINE = "(machine)"  # stands for probe, case and variant in a change of every series at once
VANISHED = "vanished"  # stands for the status of a case that is gone
ABSENT = "absent"  # stands for the status of a case before its first run
UNCHECKED = "unchecked"  # what a check, a count or a time has become if it is null where it was not


class Change(NamedTuple):
    """One open change. Its rows are given by their labels in the frame that was analysed."""

    old_row: int  # of the last run before the change
    new_row: int  # of the first run with it
    metric: str
    direction: str
    before: Any
    after: Any
    ratio: float | None = None
    work_count: str | None = None  # which of WORK it is
    machine_ratio: float | None = None
    against: str | None = None  # "stock" if the time was judged as a multiple of stock's
    is_of_machine: bool = False
