"""The rows of the result tables. docs/results.md says what each column means.

Stored files must open in every later release. So a column may be added, with a new VERSION, but never renamed,
retyped or removed.
"""

from datetime import datetime
from enum import Enum
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

VERSION = 3
Count = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Extra = bool | float | str | list[float]


class Status(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    HUNG = "hung"
    CRASHED = "crashed"
    ERROR = "error"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not_run"


class Columns(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_enum_values=True)


class Run(Columns):
    """In every row of both tables."""

    schema_version: int = VERSION
    run_id: str
    started_at: datetime
    backend: str


class Setting(Columns):
    """The same in every row of a run's cases."""

    run_complete: bool = False
    scheduled: bool = False
    git_ref: str | None = None
    fail_on_regression: bool = False
    time_unit: str
    time_source: str | None = None
    seed: int
    device: int
    selection: str
    package_version: str | None = None
    ttnn_version: str | None = None
    sfpi_version: str | None = None
    torch_version: str | None = None
    host: str
    arch: str | None = None
    grid: str | None = None
    board_id: str | None = None
    pci_address: str | None = None
    firmware: str | None = None
    driver: str | None = None
    clock_mhz: int | None = None


class Measured(Columns):
    """What the checks find."""

    max_abs_err: float | None = None
    max_rel_err: float | None = None
    rms_err: float | None = None
    pcc: float | None = None
    expected_abs_err: float | None = None
    expected_rel_err: float | None = None
    prediction_rel_err: float | None = None
    prediction_rel_slack: float | None = None
    values_differing: Count | None = None
    output_hash: str | None = None
    programs: Count | None = None
    peak_l1_bytes: Count | None = None
    macs: Count | None = None
    dram_bytes: Count | None = None
    vector_cycles: Count | None = None
    transfers: Count | None = None
    floor_ns: float | None = None
    estimated_ns: float | None = None
    bound: str | None = None
    launch_time: float | None = None
    note: str | None = None


class Declared(Columns):
    """What a probe's `columns()` gives. A name that is no column of ours is one of its `extras`."""

    dram_bytes: Count | None = None
    dram_bytes_least: Count | None = None
    expected_rms_err: float | None = None
    changed_pixel_share: float | None = None
    iou_background: float | None = None
    iou_foreground: float | None = None
    iou_road: float | None = None
    ops_before: str | None = None
    ops_after: str | None = None
    extras: dict[str, Extra] = {}


class Verdict(Columns):
    probe: str
    case: str
    variant: str
    status: Status
    attempts: int = 0
    failed_check: str | None = None
    blame: str | None = None
    reason: str | None = None


class Row(Declared, Measured, Verdict):
    """One variant of one case. Each of its `checks` is stored as a column check_NAME."""

    time: float | None = None
    time_samples: list[float] | None = None
    time_spread: float | None = None
    host_time: float | None = None
    speedup: float | None = None
    at_launch_cost: bool | None = None
    best_setting: bool | None = None
    checks: dict[str, bool] = {}
    sizes_passed: Count | None = None
    reproduce: str | None = None
    reproduce_cases: str | None = None
    evidence: str | None = None
    picture: str | None = None
    timelines: str | None = None
    shown_as: str | None = None
    channel_order: str | None = None
    weights_hash: str | None = None
    weights_source: str | None = None
    sample: str | None = None
    sample_hash: str | None = None
    kernel_hash: str | None = None
    git_commit: str | None = None
    git_dirty: bool | None = None
    git_branch: str | None = None


class Attempt(Columns):
    """One request to the worker."""

    probe: str
    case: str
    variant: str | None
    step: str
    attempt: int
    watcher: bool
    attempt_started_at: datetime
    duration_s: float
    outcome: str
    blame: str | None = None
    stage: str | None = None
    reason: str | None = None
    evidence: str | None = None
    recovery: str | None = None
