"""`check --watch` with real kernels: the C++ that runs is that of the last save."""

import re
import shutil

import pytest
from support import EXAMPLES, PROBES
from support.watching import FIRST_VERDICT, Watching, edit

pytestmark = [pytest.mark.ttsim, pytest.mark.usefixtures("simulator")]


def watching(folder, probe, *flags):
    return Watching(folder, "--backend", "sim", "--probe", probe, "--results", "results", *flags, seconds=900)


def workers(folder):
    return len(list(folder.glob("results/checks/runs/watch-*/worker-*")))


def test_a_kernel_that_is_given_by_its_path_runs_as_it_was_last_saved(tmp_path):
    mine = shutil.copytree(PROBES / "by_path", tmp_path / "mine")
    kernel = mine / "kernels" / "fill.cpp"
    header = mine / "include" / "deep" / "value.h"
    write = "noc_async_write(get_write_ptr(0), y.get_noc_addr(0), 64);"
    with watching(tmp_path, mine / "fill.py") as watch:
        assert "PASSED: 1 passed" in watch.round()
        edit(header, "7", "8")
        assert re.search(r"accuracy FAILED.* 8(\.0)? for 7", watch.round())
        edit(kernel, "VALUE + 0", "VALUE - ONE")
        assert re.search(r"compile error: fill.cpp:12:\d+: error: 'ONE' was not declared", watch.round())
        edit(kernel, "ONE", "1")
        assert "PASSED: 1 passed" in watch.round()
        edit(kernel, write, "")  # the right answer of the round before must not be found in its memory
        assert "accuracy FAILED" in watch.round()
        assert workers(tmp_path) == 1
        assert watch.stop() == 1


def test_a_program_is_edited_in_the_middle_of_a_round_and_hangs(tmp_path, monkeypatch):
    monkeypatch.setenv("TT_METAL_OPERATION_TIMEOUT_SECONDS", "60")
    mine = shutil.copytree(EXAMPLES, tmp_path / "mine")
    compute = mine / "kernels" / "square_compute.cpp"
    writer = mine / "kernels" / "square_writer.cpp"
    with watching(tmp_path, mine / "square.py", "--smallest") as watch:
        assert "7x40 kernel: accuracy passed" in watch.until(FIRST_VERDICT)
        edit(compute, "square_tile(0);", "square_tile(0); square_tile(0);")
        assert "7x40 kernel: accuracy FAILED" in watch.until(FIRST_VERDICT)
        edit(compute, "square_tile(0); square_tile(0);", "square_tile(0);")
        assert "7x40 kernel: accuracy passed" in watch.until(FIRST_VERDICT)
        assert workers(tmp_path) == 1

        edit(writer, "cb_wait_front(cb::out, 1)", "cb_wait_front(cb::out, 2)")
        said = watch.round()
        assert "so it is run again under the watcher" in said, "it waited for the whole time limit"
        assert re.search(r"Still waiting: .*square_writer.cpp:5", said), said
        assert re.search(r"7x40 kernel: hang: .*the writer waits at square_writer.cpp:5", said), said
        assert "1 hung, 1 passed" in said

        edit(writer, "cb_wait_front(cb::out, 2)", "cb_wait_front(cb::out, 1)")
        assert "PASSED: 2 passed" in watch.round()
        assert watch.stop() == 0
