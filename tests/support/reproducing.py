"""A probe whose kernels have a fault that the test chooses, and running the command of a row."""

import shlex

from support.probe_files import probe_file
from typer.testing import CliRunner

from flows.cli import app

SIZED = """
PLANS = {}

def has_stale_plan(x):
    return PLANS.setdefault(x.numel(), x.shape) != x.shape

class Sized(Double):
    def __init__(self, rows, columns, smallest=False):
        self.id, self.shape, self.smallest = f"{rows}x{columns}", (1, 1, rows, columns), smallest
    def inputs(self, rng): return [rng.standard_normal(self.shape)]
    def kernel(self, backend): return lambda x: x if is_wrong(x, *self.shape[2:]) else x + x

def scan(context, size): return Sized(size("rows", 1, 300), size("columns", 1, 300))
"""


def sized_probe(path, is_wrong="False", cases="Sized(8, 8)"):
    """`is_wrong` is an expression of the input `x`, its `rows` and its `columns`. It is evaluated at each call."""
    body = f"{SIZED}\ndef is_wrong(x, rows, columns): return {is_wrong}\ndef cases(context): return [{cases}]\n"
    return probe_file(path, body)


def flag_values(row, flag):
    words = shlex.split(row["reproduce"])
    return [words[index + 1] for index, word in enumerate(words) if word == flag]


def reproduced(row):
    """Give a row's flags to `check`, and return its exit status and its output."""
    result = CliRunner().invoke(app, ["check", "--reported", row["reason"], *shlex.split(row["reproduce"])[2:]])
    assert result.output.startswith(f"Reproducing: {row['reason']}")
    return result.exit_code, result.output
