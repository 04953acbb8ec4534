"""Counted work, the floor, the estimate, and their place in the report."""

import pytest
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.cost import timing
from tt_sceneseg.cost.work import Operand, stock_work


def tiles(*shape, memory="DRAM_INTERLEAVED"):
    return Operand(shape, "BFLOAT16", True, memory)


def matmul(size, fidelity="HiFi4", memory="DRAM_INTERLEAVED"):
    square = tiles(size, size, memory=memory)
    return stock_work("MatmulDeviceOperation", [square, square], [square], fidelity, 100)


def test_padding_is_work_but_not_useful():
    work = stock_work("Matmul", [tiles(1, 40), tiles(40, 8, memory="L1_INTERLEAVED")], [tiles(1, 8)], "LoFi", 1)
    assert (work.macs, work.useful_macs, work.dram_bytes) == (2 * 32**3, 320, 3 * 2048)


def test_a_slice_counts_by_its_own_size():
    assert stock_work("PaddedSliceDeviceOperation", [tiles(3200, 32)], [tiles(32, 32)], None, 1).dram_bytes == 2 * 2048


@pytest.mark.parametrize(
    ("work", "bound", "floor"),
    [
        (matmul(3200), "compute", 100**3 * 64 / 100 / 1.35),
        (matmul(640, "LoFi"), "dram", 3 * 640 * 640 * 2 / 512),
        (matmul(32), "launch", 1900),
    ],
)
def test_the_floor_is_the_slowest_resource_and_the_estimate_is_above_it(work, bound, floor):
    found = timing.columns([work, work], 100)
    assert (found["bound"], found["floor_ns"]) == (bound, pytest.approx(2 * floor))
    assert found["floor_ns"] < found["estimated_ns"] < 10 * found["floor_ns"]


def test_without_ttnn_profile_says_what_it_needs():
    result = CliRunner().invoke(app, ["profile", "--backend", "cpu"])
    assert result.exit_code == 2 and "needs ttnn" in result.output
