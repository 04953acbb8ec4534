"""Counted work, the floor and the estimate."""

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
    inputs = [tiles(1, 40), tiles(40, 8, memory="L1_INTERLEAVED")]
    work = stock_work("Matmul", inputs, [tiles(1, 8)], "LoFi", cores=1)
    assert work.macs == 2 * 32**3
    assert work.useful_macs == 40 * 8
    assert work.dram_bytes == 3 * 2048


def test_a_slice_counts_by_its_own_size():
    work = stock_work("PaddedSliceDeviceOperation", [tiles(3200, 32)], [tiles(32, 32)], None, cores=1)
    assert work.dram_bytes == 2 * 2048


@pytest.mark.parametrize(
    ("work", "bound", "floor"),
    [
        (matmul(3200), "compute", 100**3 * 64 / 100 / 1.35),
        (matmul(640, "LoFi"), "dram", 3 * 640 * 640 * 2 / 512),
        (matmul(32), "launch", 1900),
    ],
)
def test_the_floor_is_the_slowest_resource_and_the_estimate_is_above_it(work, bound, floor):
    columns = timing.columns([work, work], grid_cores=100)
    assert columns["bound"] == bound
    assert columns["floor_ns"] == pytest.approx(2 * floor)
    assert columns["floor_ns"] < columns["estimated_ns"] < 10 * columns["floor_ns"]


def test_without_ttnn_profile_says_what_it_needs():
    result = CliRunner().invoke(app, ["profile", "--backend", "cpu"])
    assert result.exit_code == 2
    assert "needs ttnn" in result.output
