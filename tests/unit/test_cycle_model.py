"""The cycle model, on records that are written by hand."""

import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest
from support.records import DRAM, PAGE, Kernel, core, record_of
from support.traces import assert_follows_the_format

from tt_sceneseg.cost.accounts import Account
from tt_sceneseg.cost.cycles import costs
from tt_sceneseg.cost.cycles.timeline import Activity
from tt_sceneseg.program.instrument.events import Awaited, BufferForm, Kind, Operation, Tiles, Vector
from tt_sceneseg.program.instrument.sites import Site
from tt_sceneseg.results.render import timelines
from tt_sceneseg.results.render.page import busiest_core

TILES = 40
TILE_BYTES = 2048


def account_of(*kernels, pages=2):
    record = record_of(*kernels)
    for set_up in record.cores.values():
        set_up.buffers = dict.fromkeys(range(4), BufferForm(pages))
    return Account(replace(record, logs=[replace(log, cycles=[5] * len(log.events)) for log in record.logs]))


def pipeline(vector_cycles):
    """Takes tiles through all five processors, with a barrier for each."""
    kernels = [Kernel(0, name) for name in ("reader", "unpacker", "math", "packer", "writer")]
    reader, unpacker, math, packer, writer = kernels
    site = Site("<compute>.cpp", 7, "gelu_tile(0);")
    for tile in range(TILES):
        reader.read(DRAM, tile * PAGE, reader.reserve(0))
        reader.barrier(Awaited.READS_LANDED, "barrier")
        reader.push(0)
        unpacker.wait(0)
        unpacker.log.events.append(Tiles(Kind.TILES, site, Operation.UNPACK, 0, 1, TILE_BYTES))
        unpacker.pop(0)
        math.note(Kind.TAKE_REGISTERS, "acquire")
        math.log.events.append(Tiles(Kind.TILES, site, Operation.COPY, 0, 1))
        math.log.events.append(Vector(Kind.VECTOR, site, False, vector_cycles))
        math.note(Kind.HAND_OVER_REGISTERS, "commit")
        packer.reserve(1)
        packer.note(Kind.TAKE_REGISTERS, "wait")
        packer.log.events.append(Tiles(Kind.TILES, site, Operation.PACK, 0, 1, TILE_BYTES))
        packer.note(Kind.HAND_OVER_REGISTERS, "release")
        packer.push(1)
        writer.write(writer.wait(1), DRAM + 1, tile * PAGE)
        writer.barrier(Awaited.WRITES_LEFT)
        writer.pop(1)
    return kernels


def test_a_slow_function_sets_the_time_and_its_line_is_named():
    account = account_of(*pipeline(3000))
    assert account.timeline.cycles == pytest.approx(TILES * 3000, rel=0.03)
    assert account.work.modelled.bound == "vector"
    assert (account.work.vector_cycles, account.work.transfers) == (TILES * 3000, 2 * TILES)
    assert "is in the math processor: the vector unit at <compute>.cpp:7" in account.sentences[1]
    assert any(sentence.startswith("The reader waits") and "room in" in sentence for sentence in account.sentences)


def test_a_barrier_for_each_read_sets_the_time_of_a_quick_function():
    account = account_of(*pipeline(50))
    assert account.timeline.cycles == pytest.approx(TILES * costs.DRAM_ROUND_TRIP, rel=0.15)
    assert account.work.modelled.bound == "transfers"
    assert "It would help to start more reads before each barrier" in account.sentences


def test_the_critical_path_adds_up_to_the_whole_time():
    timeline = account_of(*pipeline(400), pages=1).timeline
    busy = [span.cycles for span in timeline.critical_path() if span.activity is not Activity.WAIT]
    assert sum(busy) == pytest.approx(timeline.cycles)


def copying():
    reader, writer = Kernel(0), Kernel(0, "writer")
    for tile in range(TILES):
        reader.read(DRAM, tile * PAGE, reader.reserve(0))
        reader.barrier(Awaited.READS_LANDED)
        reader.push(0)
        writer.write(writer.wait(0), DRAM + 1, tile * PAGE)
        writer.barrier(Awaited.WRITES_LANDED)
        writer.pop(0)
    return reader, writer


def test_a_single_buffer_keeps_reads_and_writes_from_overlapping():
    single, double = (account_of(*copying(), pages=pages) for pages in (1, 2))
    assert single.timeline.cycles == pytest.approx(2 * double.timeline.cycles, rel=0.1)
    assert any("double the pages of circular buffer 0" in sentence for sentence in single.sentences)
    assert not any("double the pages" in sentence for sentence in double.sentences)


def test_cores_share_a_bank_of_dram():
    def writing(x):
        kernel = Kernel(x, "writer")
        for _ in range(TILES):
            kernel.write(0, DRAM, 0, size=4 * TILE_BYTES)
        kernel.barrier(Awaited.WRITES_LANDED)
        return kernel

    account = account_of(*map(writing, range(4)))
    assert account.timeline.cycles == pytest.approx(4 * TILES * 4 * TILE_BYTES / costs.BANK_BYTES_PER_CYCLE, rel=0.05)
    assert account.work.modelled.bound == "dram"


@pytest.mark.parametrize("is_signalled", [True, False])
def test_a_wait_for_a_semaphore_lasts_until_its_signal(is_signalled):
    sender, _writer = copying()
    sender.log.events[:] = [event for event in sender.log.events if event.kind in (Kind.REQUEST, Kind.BARRIER)]
    if is_signalled:
        sender.increment(core(1), 0x100)
    receiver = Kernel(1)
    receiver.semaphore(Kind.SEMAPHORE_WAIT, 0x100, 1, "wait")
    timeline = account_of(sender, receiver).timeline
    assert (timeline.last_core.x, timeline.has_lost_a_wait) == ((1, False) if is_signalled else (0, True))


def test_a_stored_trace_is_told_exported_and_drawn(tmp_path):
    trace = account_of(*pipeline(3000)).trace()
    assert_follows_the_format(trace)
    (tmp_path / "row.json.gz").write_bytes(gzip.compress(json.dumps([trace]).encode()))
    (tmp_path / "damaged.json.gz").write_text("no")
    files = ["row.json.gz", "damaged.json.gz", "gone.json.gz", "../outside.json.gz", None]
    run = pd.DataFrame({"probe": "mine", "case": "a/b", "variant": "kernel", "timelines": files})

    assert next(timelines.lines(tmp_path, run)).startswith("mine a/b kernel, <compute>.cpp: its kernels should take")
    (exported,) = timelines.export(tmp_path, run, tmp_path / "out")
    assert exported.parent == tmp_path / "out" and json.loads(exported.read_text()) == trace
    (launch,) = timelines.launches(tmp_path, run)
    (chart,) = busiest_core.drawing(launch).charts
    assert list(chart.lanes) == ["reader", "unpacker", "math", "packer", "writer"]
    in_vector_code = sum(stretch.columns for stretch in chart.lanes["math"] if stretch.colour == "vector")
    assert in_vector_code > 0.95 * busiest_core.COLUMNS
