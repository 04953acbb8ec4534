"""The result tables. docs/results.md says what each column means.

Stored files must open in every later release. So a column may be added, with a new VERSION, but never renamed,
retyped or removed.
"""

import pyarrow as pa

VERSION = 1
SERIES = ["backend", "host", "board_id", "probe", "case", "variant"]
CHECKS = [
    *("shape", "finite", "accuracy", "stock_ratio", "prediction", "inputs_unchanged", "repeat", "programs", "trace"),
    *("new_address", "trace_new_data", "padding", "freed_memory", "neighbours", "memory", "edges", "probe", "faster"),
]
INSTANT = pa.timestamp("us", "UTC")


def _schema(*groups: tuple[pa.DataType, str]) -> pa.Schema:
    return pa.schema([(name, kind) for kind, names in groups for name in names.split()])


_RUN = [(pa.int64(), "schema_version"), (pa.string(), "run_id"), (INSTANT, "started_at")]
CASES = _schema(
    *_RUN,
    (pa.string(), "backend probe case variant status"),
    (pa.int64(), "attempts"),
    (pa.float64(), "max_abs_err max_rel_err time"),
    (pa.string(), "time_unit"),
    (pa.list_(pa.float64()), "time_samples"),
    (pa.float64(), "speedup rms_err pcc expected_abs_err expected_rel_err prediction_rel_err prediction_rel_slack"),
    (pa.int64(), "values_differing programs peak_l1_bytes dram_bytes dram_bytes_least"),
    (pa.float64(), "changed_pixel_share iou_background iou_foreground iou_road"),
    (pa.string(), "ops_before ops_after output_hash failed_check reason reproduce evidence picture"),
    (pa.bool_(), " ".join(f"check_{name}" for name in CHECKS)),
    (pa.bool_(), "run_complete git_dirty"),
    (pa.int64(), "seed device clock_mhz"),
    (pa.string(), "selection git_commit kernel_hash weights_hash weights_source sample sample_hash channel_order"),
    (pa.string(), "package_version ttnn_version sfpi_version torch_version host arch grid board_id firmware driver"),
)
ATTEMPTS = _schema(
    *_RUN,
    (pa.string(), "backend probe case variant step"),
    (pa.int64(), "attempt"),
    (pa.bool_(), "watcher"),
    (INSTANT, "attempt_started_at"),
    (pa.float64(), "duration_s"),
    (pa.string(), "outcome stage reason evidence recovery"),
)
TABLES = {"cases": CASES, "attempts": ATTEMPTS}
