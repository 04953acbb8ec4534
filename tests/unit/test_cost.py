"""Counted work, the floor and the estimate."""

import pytest
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.cost import activations, timing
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


def unary(function, parameters="", size=3200, more=""):
    square = tiles(size, size, memory="L1_HEIGHT_SHARDED")
    attributes = f"(op_type=UnaryOpType::{function};param={{{parameters}}}) {more}"
    return stock_work("UnaryDeviceOperation", [square], [square], None, 100, attributes)


def reshape():
    rows = Operand((10**5, 8), "BFLOAT16", False, "L1_INTERLEAVED")
    return stock_work("ReshapeView", [rows], [rows], None, 100)


GELU_CYCLES = activations.tile_cycles(["GELU"], in_float32=False)


@pytest.mark.parametrize(
    ("work", "bound", "floor"),
    [
        (matmul(3200, memory="L1_BLOCK_SHARDED"), "compute", 100**3 * 64 / 100 / 1.35),
        (matmul(1280, "LoFi"), "dram", 3 * 1280 * 1280 * 2 / 512),
        (unary("GELU", "0"), "vector", 100**2 * GELU_CYCLES / 100 / 1.35),
        (matmul(32), "launch", 1900),
    ],
)
def test_the_floor_is_the_slowest_resource_and_the_estimate_is_above_it(work, bound, floor):
    columns = timing.columns([work, work], grid_cores=100)
    assert columns["bound"] == bound
    assert columns["floor_ns"] == pytest.approx(2 * floor)
    assert columns["floor_ns"] < columns["estimated_ns"] < 10 * columns["floor_ns"]


def test_the_bound_is_that_of_the_estimate_and_not_of_the_floor():
    columns = timing.columns([reshape()], grid_cores=100)
    assert (columns["floor_ns"], columns["bound"], columns["transfers"]) == (1900, "transfers", 2 * 10**5)


@pytest.mark.parametrize("size", [64, 640, 3200])
def test_each_higher_fidelity_costs_more(size):
    estimates = [timing.estimate(matmul(size, fidelity)).ns for fidelity in ("LoFi", "HiFi2", "HiFi3", "HiFi4")]
    assert estimates == sorted(set(estimates))


def test_a_function_costs_by_its_form_and_its_registers():
    exact = unary("GELU", "0", size=64)
    assert exact.vector_cycles == 4 * GELU_CYCLES
    assert unary("GELU", "1", size=64).vector_cycles < exact.vector_cycles / 5
    in_float32 = unary("GELU", "0", size=64, more="'fp32_dest_acc_en': 'true'")
    assert in_float32.vector_cycles == 4 * activations.tile_cycles(["GELU"], in_float32=True)
    assert unary("SIGMOID", "4; 1").vector_cycles < unary("SIGMOID", "4; 0").vector_cycles
    assert unary("UNHEARD_OF").vector_cycles == unary("IDENTITY").vector_cycles > 0


def test_a_fused_activation_adds_its_time_unless_the_packer_applies_it():
    def with_function(function):
        square = tiles(640, 640)
        return stock_work("Matmul", [square, square], [square], "HiFi4", 100, functions=[function])

    added_ns = timing.estimate(with_function("GELU")).ns - timing.estimate(matmul(640)).ns
    assert added_ns == pytest.approx(4 * GELU_CYCLES / 1.35)
    assert with_function("RELU") == matmul(640)


def test_a_lookup_reads_only_the_rows_that_it_takes():
    def rows(count, width):
        return Operand((count, width), "BFLOAT16", False, "DRAM_INTERLEAVED")

    embedding = stock_work("EmbeddingsDeviceOperation", [rows(1, 16), rows(50_000, 64)], [rows(16, 64)], None, 1)
    assert (embedding.dram_bytes, embedding.transfers) == (16 * 2 + 2 * 16 * 64 * 2, 1 + 16 + 16)
    gather = stock_work("GatherDeviceOperation", [tiles(3200, 64), tiles(32, 32)], [tiles(32, 32)], None, 1)
    assert gather.dram_bytes == (2 + 1 + 1) * 2048


def test_without_ttnn_profile_says_what_it_needs():
    result = CliRunner().invoke(app, ["profile", "--backend", "cpu"])
    assert result.exit_code == 2
    assert "needs ttnn" in result.output
