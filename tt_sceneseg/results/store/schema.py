"""The Arrow schemas of the two tables, made from the typed rows, and the names of a results folder's files."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from tt_sceneseg.results.store.rows import Attempt, Row, Run, Setting

SCHEMA_FILE = "0-schema.parquet"  # has no rows and sorts first: pandas takes a folder's columns from its first file
MANIFEST_FILE = "manifest.json"  # this and the next two are in a run's folder
CULPRITS_FILE = "culprits.json"
PROFILE_FILE = "profile.parquet"
PROFILE_CASE, PROFILE_VARIANT = "profile", "frame"  # of the row that has the totals of that file
FILE_COLUMNS = ("evidence", "picture", "timelines")  # each has a path inside the results folder
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{6}")
SERIES = ["backend", "host", "board_id", "probe", "case", "variant"]  # the columns that name a series to the user
CHECKS = [  # each has a column check_NAME
    *("shape", "finite", "accuracy", "stock_ratio", "prediction", "inputs_unchanged", "repeat", "programs", "trace"),
    *("new_address", "trace_new_data", "padding", "freed_memory", "neighbours", "memory", "edges", "probe", "faster"),
    *("races", "timed_output", "earlier_program"),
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
    """Return the columns of these models. A row's `checks` become one column each, and its `extras` have none."""
    fields = []
    for model in models:
        for name, described in model.model_json_schema()["properties"].items():
            if name == "checks":
                fields += [pa.field(f"check_{check}", pa.bool_()) for check in CHECKS]
            elif name != "extras":
                fields.append(pa.field(name, _arrow_type(described)))
    return fields


def _arrow_type(described: Mapping[str, Any]) -> pa.DataType:
    """Return the type for a field's JSON schema. An optional field lists its own type first, and an enum has none."""
    without_null = described.get("anyOf", [described])[0]
    return BY_JSON_TYPE[without_null.get("format") or without_null.get("type", "string")]


CASES = pa.schema(_fields(Run, Row, Setting))
ATTEMPTS = pa.schema(_fields(Run, Attempt))
TABLES = {"cases": CASES, "attempts": ATTEMPTS}
REQUIRED = {"cases": ["variant", "status"], "attempts": ["outcome"]}  # besides those that name the run and the case
RESERVED = {*CASES.names, "accepted", "excluded"}  # no column of a probe's own may have one of these names


def flat(row: Row) -> dict[str, Any]:
    """Return a row's values by column. Its extras are left out, since the store chooses their columns."""
    checks = {f"check_{name}": passed for name, passed in row.checks.items()}
    return row.model_dump(exclude={"checks", "extras"}) | checks


def nested(stored: Mapping[str, Any]) -> Row:
    """Turn a stored row back into a `Row`. A column that is not one of ours becomes one of its extras."""
    values = {name: value for name, value in stored.items() if value is not None}
    fields = {name: value for name, value in values.items() if name in Row.model_fields and name in RESERVED}
    checks = {name: values[f"check_{name}"] for name in CHECKS if f"check_{name}" in values}
    extras = {name: value for name, value in values.items() if name not in RESERVED}
    return Row(**fields, checks=checks, extras=extras)
