"""The C++ that `Program` makes, and what is read back from it."""

import numpy as np
import pytest

from tt_sceneseg.harness import stuck
from tt_sceneseg.program.cpp import constant, source
from tt_sceneseg.program.instrument import sites


def test_kernel_source_takes_in_its_headers_however_an_editor_saved_it(tmp_path):
    (tmp_path / "sizes.h").write_bytes("// größe\r\nint n;\r\n".encode("latin-1"))
    (tmp_path / "k.cpp").write_bytes('#include "sizes.h"  // ours\r\n#include "api/x.h"\r\n'.encode("utf-8-sig"))
    assert source(tmp_path / "k.cpp").splitlines()[3:] == ["int n;", "", '#line 2 "k.cpp"', '#include "api/x.h"']


def test_a_header_with_pragma_once_is_guarded_by_one_name_wherever_it_is_included(tmp_path):
    (tmp_path / "a.h").write_text('#pragma once\n#include "b.h"\nint a;\n')
    (tmp_path / "b.h").write_text('#pragma once\n#include "a.h"\nint b;\n')
    (tmp_path / "k.cpp").write_text('#include "a.h"\n#include "b.h"\n#include "./a.h"\n')
    lines = source(tmp_path / "k.cpp").splitlines()
    guards = [line for line in lines if line.startswith("#ifndef")]
    assert len(guards) == lines.count("int a;") + lines.count("int b;") == 6
    assert len(set(guards)) == 2
    assert "#pragma once" not in lines


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        (1 / 96, "float N = __builtin_bit_cast(float, 0x3c2aaaabu)"),
        (64 / 32, "uint32_t N = 2"),
        (True, "uint32_t N = 1"),
        (-3, "int32_t N = -3"),
        (np.arange(2), "uint32_t N[] = {0, 1}"),
        ([-np.inf], "float N[] = {__builtin_bit_cast(float, 0xff800000u)}"),
    ],
)
def test_a_constant_keeps_its_value(value, declared):
    assert constant("N", value) == f"constexpr {declared};"


def test_a_constant_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="N does not fit"):
        constant("N", 2**32)


def test_calls_are_marked_with_their_lines_and_nothing_else_is():
    text = """#line 7 "k.cpp"
    // cb_pop_front(a, 1); noc_async_read_set_trid(1);
    void async_read(int); int n = get_tile_size(a);
    if (n) cb_wait_front(a, 1); else noc.async_read<X>(b);
    noc_inline_dw_write(a, 1); uint32_t noc_async_count = 0;"""
    marked = sites.marked(text, "reader")
    assert [str(site) for site in marked.sites] == ["k.cpp:9", "k.cpp:9"]
    assert marked.text.count("\n") == text.count("\n")
    assert f"if (n) watch::At{{{marked.sites[0].number}u}}, cb_wait_front" in marked.text
    assert sites.unfollowed(text) == ["noc_inline_dw_write"]


def watcher_line(core, waypoints, launcher="D"):
    """Return a line of the watcher's log. A core is launched by the dispatcher, D, or by the host, H."""
    place = f"Device 0 worker core(x= {core},y= 0) virtual(x= 1,y= 2)"
    return f"{place}: {waypoints}  rmsg:{launcher}0G|BNT h_id:  0 smsg:GGGG k_ids:  1|  2\n"


def test_a_hang_is_explained_from_the_watchers_latest_lines(tmp_path):
    lines = [
        watcher_line(0, "NRBW,   K,   K,   K,   K"),  # a later line supersedes this one
        watcher_line(2, "  GW,   W,   W,   W,   W"),  # an idle core
        watcher_line(0, "@a-c, NSW,   W,   W,   W"),
        watcher_line(1, "@a-c, NSW,   W,   W,   W"),
        watcher_line(9, "R, R, K, K, W", launcher="H"),  # the dispatcher's own core
    ]
    (tmp_path / stuck.LOG).parent.mkdir(parents=True)
    (tmp_path / stuck.LOG).write_text("".join(lines))
    (tmp_path / "sites.json").write_text('{"@a-c": "w.cpp:5: cb_wait_front(cb::out, 2)"}')
    assert stuck.explain(tmp_path) == (
        "on cores (0,0) (1,0), the writer waits at w.cpp:5: cb_wait_front(cb::out, 2), the reader waits for a semaphore"
    )
