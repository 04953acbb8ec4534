"""The C++ that `Program` makes, and what is read back from it."""

import re

import numpy as np
import pytest

from tt_sceneseg.harness import post_mortem, stuck
from tt_sceneseg.program.cpp import Headers, constant, place_of_each_line, source
from tt_sceneseg.program.instrument import sites
from tt_sceneseg.worker.messages import Activity, Blame, Fault, FaultKind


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


def test_headers_are_found_in_other_folders_and_keep_their_lines(tmp_path):
    for folder in ("mine", "api"):
        (tmp_path / folder).mkdir()
    (tmp_path / "mine" / 'a "b.h').write_text("int a;\n")
    (tmp_path / "mine" / "all.h").write_text('/*\n#include "all.h"\n*/\n#include <a "b.h>\nint all;\n')
    (tmp_path / "api" / "theirs.h").write_text("int theirs;\n")
    headers = Headers(folders=[tmp_path / "api", tmp_path / "mine"], left_out=[tmp_path / "api"])
    text = headers.text_with_headers('#line 40 "k.cpp"\n#include "all.h"\n#include "theirs.h"\nint last;', "reader")
    places = dict(zip(text.split("\n"), place_of_each_line(text, ""), strict=True))
    assert places["int a;"] == (str(tmp_path / "mine" / 'a "b.h'), 1)
    assert places["int all;"] == (str(tmp_path / "mine" / "all.h"), 5)
    assert places["int last;"] == ("k.cpp", 42) and "int theirs;" not in text


def marks_of(code):
    """Return the code with `@` for each plain mark, `W` for a wait's, `?` for an unseen one and `~` for a look."""
    letters = {"At": "@", "AtWait": "W", "AtUnseen": "?", "AtLook": "~"}
    return re.sub(r"watch::(\w+)\{\d+u\}, ", lambda mark: f"{letters[mark[1]]}", sites.marked(code).text)


@pytest.mark.parametrize(
    "marked",
    [
        "if (f(n)) Wcb_wait_front(a, 1); else @noc.async_read<X, (1 > 0)>(b, {.page = g(1)});",
        "{ @ckernel::pack_tile<true>(0, 1); @this->all[i].template async_write<A>(1); }",
        "switch (n) { case A::b: @Semaphore<>(id(0)).wait(1); default: @noc_async_read_barrier(); }",
        "#if A\n@noc_semaphore_inc(a, 1);\n#endif\nWDataflowBuffer{0}.wait_front(1);",
        '// cb_pop_front(a, 1);\nchar c = \'"\'; @cb_pop_front(a, 1); puts("; cb_pop_front(a, 1);");',
        "void async_read(int); int n = (int) get_tile(a); int all[] = {get_tile(0)}; bool b = c ? 1 : s.wait(1);",
        "for (; num_tiles < f(3); --n) {}",
        "while (?*flag != 1); do { ~invalidate_l1_cache(); } while (?flag[0] == 0); while (?a < *b) {}",
        "while (*text) { ++text; } while (a * b < 3); while (!ready());",
        "@noc_semaphore_wait(flag, 1); ?*flag = 0; ?flag[0] += 1; *other = 0; if (*flag == 1) {}",
        "int n =\n#ifdef A\n  get_tile(0);\n#endif\n#define N 1\n@cb_pop_front(a, N);",
        "do @noc_async_read(a, b, 1); while (--n);\n  SFPU_CHAIN\n  @tile_regs_commit();",
        "#define next_tile(a) do { @cb_pop_front(a, 1); } while (0)\nnext_tile(0);",
        "constexpr int f(int n) { add_tiles(n); return n; } void g() { if constexpr (A) { @add_tiles(1); } }",
        "while (*text++); while (uint32_t left = *count) {}",
        "volatile int* flag; for (;;) { if (~*flag == 1) break; } while (~flag[0] < n) { ++spins; } if (*other) {}",
        "auto flag = reinterpret_cast<volatile int*>(a); if (~*flag) {} if (int n = *flag; n) {}",
        "?experimental::remote_cb_wait_front(3, 1);",
    ],
)
def test_statements_are_marked_and_nothing_else_is(marked):
    code = re.sub(r"[@W?~](?=[a-zA-Z*])(?!ait)", "", marked)
    assert marks_of(code) == marked


def test_a_mark_has_its_file_and_its_line():
    text = '#line 7 "k.cpp"\n\n  cb_pop_front(a, 1);  // done\nwhile (*flag);'
    assert list(sites.marked(text).sites.values()) == [
        ("k.cpp", 8, "cb_pop_front(a, 1)"),
        ("k.cpp", 9, "while (*flag)"),
    ]
    assert [site.line for site in sites.unseen_statements(text)] == [9]


def watcher_line(core, waypoints, launcher="D"):
    """Return a line of the watcher's log. A core is launched by the dispatcher, D, or by the host, H."""
    place = f"Device 0 worker core(x= {core},y= 0) virtual(x= 1,y= 2)"
    return f"{place}: {waypoints}  rmsg:{launcher}0G|BNT h_id:  0 smsg:GGGG k_ids:  1|  2\n"


def test_a_crash_is_not_put_down_to_a_build_that_was_merely_too_large(tmp_path):
    too_large = "TT_FATAL: Program size (71872) too large for kernel config buffer (70656) on TENSIX"
    (tmp_path / "output.log").write_text(f"{too_large}\n[7] ERROR: UndefinedBehavior: alignment\n")
    crash = Fault(FaultKind.CRASH, "exited", Activity("profiling", Blame.KERNEL))
    assert post_mortem.explained(crash, tmp_path).reason == "exited: [7] ERROR: UndefinedBehavior: alignment"


@pytest.mark.parametrize(
    ("stop", "kind"),
    [
        ("UntestedFunctionality: rv32_mem_rd: 8-bit MMIO read", FaultKind.CRASH),
        ("UnimplementedFunctionality: mop_expander: outer_loop_len=0", FaultKind.CRASH),
        ("UnsupportedFunctionality: tensix_sfploadmacro: not supported", FaultKind.UNSUPPORTED),
    ],
)
def test_only_a_real_limit_of_the_simulator_is_excused(stop, kind, tmp_path):
    (tmp_path / "output.log").write_text(f"[7] ERROR: {stop}\n")
    fault = post_mortem.explained(Fault(FaultKind.CRASH, "exited", Activity("first call", Blame.KERNEL)), tmp_path)
    assert fault.kind is kind
    assert ("missing init call" in str(fault)) == (kind is FaultKind.CRASH)


def test_a_hang_is_explained_from_the_watchers_latest_lines(tmp_path):
    lines = [
        watcher_line(0, "NRBW,   K,   K,   K,   K"),  # a later line supersedes this one
        watcher_line(2, "  GW,   W,   W,   W,   W"),  # an idle core
        watcher_line(0, "xa-c, NSW,   W,   W,   W"),
        watcher_line(1, "xa-c, NSW,   W,   W,   W"),
        watcher_line(9, "R, R, K, K, W", launcher="H"),  # the dispatcher's own core
    ]
    (tmp_path / stuck.LOG).parent.mkdir(parents=True)
    (tmp_path / stuck.LOG).write_text("".join(lines))
    (tmp_path / "sites.json").write_text('{"xa-c": "w.cpp:5: cb_wait_front(cb::out, 2)"}')
    assert stuck.explain(tmp_path) == (
        "on cores (0,0) (1,0), the writer waits at w.cpp:5: cb_wait_front(cb::out, 2), the reader waits for a semaphore"
    )


@pytest.mark.parametrize(
    ("statement", "is_marked"),
    [
        ("MATH((_llk_math_eltwise_unary_sfpu_params_(mine, 0)));", True),
        ("ON_VECTORS(mine());", True),
        ("TWO_STATEMENTS();", False),
        ("MATH(llk_math_matmul_init());", False),
    ],
)
def test_a_call_of_ones_own_vector_code_has_its_line(statement, is_marked):
    text = f"""#define ON_VECTORS(...) MATH((sfpu_params([&] {{ __VA_ARGS__; }})))
#define TWO_STATEMENTS() int x = 0; MATH(sfpu_init())
void kernel_main() {{
    if (true) {statement} else return;
}}"""
    assert (4 in [site.line for site in sites.marked(text).sites.values()]) == is_marked
