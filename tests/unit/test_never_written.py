"""A part of the output that was not written is called so, and a NaN that was computed is not."""

import pytest
import torch
from support.small_cases import SHAPE, trial_of, whole

from tt_sceneseg.worker.measure import up_to_accuracy

TYPES = ["float32", "bfloat16", "uint32", "int32", "uint16", "uint8"]


def problem(kernel, dtype="float32"):
    trial = trial_of(whole(dtype=dtype, low=1, high=100), lambda x: x, kernel)
    return next(iter(up_to_accuracy(trial).problems.values()), None)


def copying(columns, output=None):
    def kernel(x):
        y = torch.empty_like(x) if output is None else output
        y[..., :columns] = x[..., :columns]
        return y

    return kernel


@pytest.mark.parametrize("dtype", TYPES)
def test_a_tile_or_a_part_of_one(dtype):
    assert problem(copying(64), dtype) is None
    assert problem(copying(32), dtype).startswith("tile (0, 1) was never written")
    found = problem(copying(60), dtype)
    assert found.startswith("a part of the output was never written") and "128 of 2048 values" in found


@pytest.mark.parametrize("dtype", TYPES)
def test_an_output_that_the_variant_keeps_from_its_set_up(dtype):
    kept = torch.zeros(SHAPE, dtype=getattr(torch, dtype))
    assert problem(copying(32, kept), dtype).startswith("tile (0, 1) was never written")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "kernel",
    [lambda x: (x - x) / 0, lambda x: (-x).sqrt(), lambda x: x + torch.empty_like(x)],
    ids=["0/0", "root", "read"],
)
def test_a_nan_that_was_computed_was_written(kernel, dtype):
    assert problem(kernel, dtype).startswith("the output has NaN or infinity")


@pytest.mark.parametrize("value", [0, 0xA5, 0xFF])
def test_wrong_bytes_were_written(value):
    assert problem(lambda x: torch.full_like(x, value), "uint8").startswith("error")
