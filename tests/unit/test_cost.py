"""Counted work, the floor, the estimate, and their place in the report."""

import re
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import DATA
from typer.testing import CliRunner

from flows.cli import app
from tt_sceneseg.cost import timing
from tt_sceneseg.cost.work import Operand, stock_work
from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import profile
from tt_sceneseg.results.render.report import write_report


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


def test_a_cards_report_holds_its_times_against_floor_and_estimate_and_draws_the_frame(tmp_path):
    folder = shutil.copytree(DATA / "v1", tmp_path / "results")
    row = pq.read_table(max((folder / "cases").glob("2*.parquet"))).to_pylist()[0]
    row |= {"backend": "card", "grid": "11x10", "time": 9e3, "time_unit": "ns", "programs": 1}
    folder.save(
        folder,
        "cases",
        row["run_id"],
        [row | timing.columns([matmul(32)], 110) | {"floor_ns": 2e3, "estimated_ns": 6e3}],
    )
    programs = pd.DataFrame(
        {"block": block, "op": "Matmul", "cores": 100, "useful_macs": size**3, "block_time_ns": 1e6}
        | timing.columns([matmul(size)], 110)
        for block, size in {"mbconv00": 64, "mbconv01": 64, "decoder0": 3200}.items()
    )
    profile.save(programs, folder / "runs" / row["run_id"] / profile.FILE)
    page = write_report(Review.of(folder), folder / "report.html").read_text()
    assert "<td>9.0 µs</td><td>4.50</td><td>1.50</td>" in page and "the blocks took 3.0 ms on this card" in page
    assert page.count("<circle") == 4 and page.count('class="estimate"') == 3
    assert re.findall(r"<li>(.*?):", page) == ["decoder0", "the encoder&#39;s blocks"]


def test_without_ttnn_profile_says_what_it_needs():
    result = CliRunner().invoke(app, ["profile", "--backend", "cpu"])
    assert result.exit_code == 2 and "needs ttnn" in result.output
