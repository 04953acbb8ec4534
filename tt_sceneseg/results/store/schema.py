"""The typed rows as Arrow tables."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from tt_sceneseg.results.store.rows import Attempt, Row, Run, Setting

SCHEMA_FILE = "0-schema.parquet"  # has no rows and sorts first: pandas takes a folder's columns from its first file
MANIFEST_FILE, CULPRITS_FILE, PROFILE_FILE = "manifest.json", "culprits.json", "profile.parquet"  # in a run's folder
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{6}")
SERIES = ["backend", "host", "board_id", "probe", "case", "variant"]
CHECKS = [
    *("shape", "finite", "accuracy", "stock_ratio", "prediction", "inputs_unchanged", "repeat", "programs", "trace"),
    *("new_address", "trace_new_data", "padding", "freed_memory", "neighbours", "memory", "edges", "probe", "faster"),
    "races",
]
INSTANT = pa.timestamp("us", "UTC")
NUMBERS = pa.list_(pa.float64())
BY_JSON_TYPE = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "string": pa.string(),
    "date-time": INSTANT,
    "array": NUMBERS,
}


def _fields(*models: type[BaseModel]) -> list[pa.Field]:
    fields = []
    for name, described in (each for model in models for each in model.model_json_schema()["properties"].items()):
        plain = described.get("anyOf", [described])[0]
        if name == "checks":
            fields += [pa.field(f"check_{check}", pa.bool_()) for check in CHECKS]
        elif name != "extras":
            fields.append(pa.field(name, BY_JSON_TYPE[plain.get("format") or plain.get("type", "string")]))
    return fields


CASES, ATTEMPTS = pa.schema(_fields(Run, Row, Setting)), pa.schema(_fields(Run, Attempt))
TABLES = {"cases": CASES, "attempts": ATTEMPTS}
REQUIRED = {"cases": ["variant", "status"], "attempts": ["outcome"]}  # besides those that name the run and the case
RESERVED = {*CASES.names, "accepted", "excluded"}


def flat(row: Row) -> dict[str, Any]:
    """Without its extras, which the store names."""
    return row.model_dump(exclude={"checks", "extras"}) | {f"check_{name}": ok for name, ok in row.checks.items()}


def nested(stored: Mapping[str, Any]) -> Row:
    known = {name: value for name, value in stored.items() if value is not None}
    return Row(
        **{name: value for name, value in known.items() if name in Row.model_fields and name in RESERVED},
        checks={name: known[f"check_{name}"] for name in CHECKS if f"check_{name}" in known},
        extras={name: value for name, value in known.items() if name not in RESERVED},
    )
