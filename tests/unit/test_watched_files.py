"""Which saves a watch notices, which kernels they make ttnn compile again, and which variant then comes first."""

import pytest
from support.watching import save

from tt_sceneseg.contract.promise import Promise
from tt_sceneseg.harness.watch.focus import under_work
from tt_sceneseg.harness.watch.watched_files import Reader, WatchedFiles
from tt_sceneseg.worker.messages import Job, Probe
from tt_sceneseg.worker.watch.journal import Entry, Journal, version_of
from tt_sceneseg.worker.watch.kernel_files import mark_of
from tt_sceneseg.worker.watch.modules import Modules


@pytest.fixture
def probe(tmp_path):
    save(tmp_path / "p.py", "one")
    return tmp_path / "p.py"


@pytest.fixture
def files(probe, tmp_path):
    return WatchedFiles(tmp_path, [probe])


def test_a_save_between_a_workers_reading_and_the_next_look_is_seen(files, tmp_path):
    table = tmp_path / "table.txt"
    save(table, "one")
    Journal(tmp_path).add(Entry(table, version_of(table)))
    save(table, "two")
    assert files.have_changed()
    assert files.begin_round() == {table}
    assert not files.have_changed()


def test_an_edit_that_is_undone_still_outdates_the_round(files, probe):
    save(probe, "two")
    assert files.have_changed()
    save(probe, "one")
    assert files.have_changed()


def test_a_save_of_the_same_text_starts_a_round_and_abandons_none(files, probe):
    save(probe, "one")
    assert not files.have_changed()
    assert not files.have_changed(any_save=True)
    save(probe, "one")
    assert files.have_changed(any_save=True)


def test_a_link_is_followed_and_may_be_pointed_elsewhere(probe, tmp_path):
    link = tmp_path / "link.py"
    link.symlink_to(probe)
    save(tmp_path / "other.py", "other")
    files = WatchedFiles(tmp_path, [link])
    save(probe, "two")
    assert files.begin_round() == {link}
    link.unlink()
    link.symlink_to(tmp_path / "other.py")
    assert files.begin_round() == {link}


def test_only_a_new_source_that_no_worker_wrote_counts(files, tmp_path):
    Journal(tmp_path).add(Entry(tmp_path / "generated.cpp", None))
    for name in ("generated.cpp", ".#p.py", "p.py~", "summary.md"):
        (tmp_path / name).write_text("text")
    assert not files.have_changed(any_save=True)
    save(tmp_path / "new.h", "text")
    assert files.begin_round() == {tmp_path / "new.h"}


@pytest.mark.parametrize("is_path", [True, False])
@pytest.mark.parametrize(
    ("saved", "is_of_the_kernel"),
    [
        ("include/top.h", True),
        ("include/deep/beside.h", True),
        ("elsewhere/by_macro.h", True),
        ("include/by_define.h", True),
        ("include/late.h", True),
        ("include/unused.h", False),
    ],
)
def test_a_kernels_mark_follows_its_own_files(is_path, saved, is_of_the_kernel, tmp_path):
    text = "#include <top.h>\n#include GIVEN\n"
    for name, content in {
        "kernels/k.cpp": text,
        "include/top.h": '#include "deep/middle.h"\n#include "late.h"\n',
        "include/deep/middle.h": '#include "beside.h"\n#include "../top.h"\n',
        "include/deep/beside.h": f'#define NAME "{tmp_path}/elsewhere/by_macro.h"\n#include NAME\n',
        "elsewhere/by_macro.h": "",
        "include/by_define.h": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save(tmp_path / name, content)

    def mark():
        mark_of.cache_clear()
        source = str(tmp_path / "kernels" / "k.cpp") if is_path else text
        return mark_of(source, is_path, ('"by_define.h"',), (tmp_path / "include",))

    before = mark()
    save(tmp_path / saved, "// saved")
    assert (mark() != before) == is_of_the_kernel


def test_a_kernel_with_no_file_of_the_users_keeps_its_place_in_ttnns_cache():
    assert mark_of('#include "api/dataflow/dataflow_api.h"\nvoid kernel_main() {}', False, (), ()) == ""


@pytest.mark.parametrize(
    ("code", "needs_a_new_worker"),
    [
        ("import numpy as np\nnp.LIMIT = 1", True),
        ("from tt_sceneseg.tt import tilings\ndef f(): tilings.TILINGS['a'] = 1", True),
        ("from tt_sceneseg.probes import Case\nsetattr(Case, 'timed', False)", True),
        ("import os, sys\nos.environ['A'] = '1'\nsys.path[0] = '.'", False),
        ("import numpy as np\nx = np.zeros(2)\nx[0] = np.pi", False),
        ("def broken(", False),
    ],
)
def test_a_probe_that_patches_another_module_cannot_be_forgotten(code, needs_a_new_worker, probe):
    save(probe, code)
    modules = Modules()
    modules.note(probe)
    assert modules.forget(changed=()) != needs_a_new_worker


@pytest.mark.parametrize(
    ("readers", "failed", "expected"),
    [
        ([], [], "a small kernel"),
        ([Reader("b")], [Reader("a", "large", "kernel")], "b small kernel"),
        ([Reader("a"), Reader("a", "small", "stock")], [], "a small kernel"),
        ([Reader("a"), Reader("a", "small", "exact")], [], "a small exact"),
        ([Reader("a", "small", "exact")], [Reader("a", "large", "exact")], "a large exact"),
    ],
)
def test_the_variant_under_work(readers, failed, expected):
    promises = dict.fromkeys(["stock", "plain", "kernel", "exact"], Promise())
    jobs = [Job(Probe(name, name), case, promises) for name in "ab" for case in ("small", "large")]
    job, variant = under_work(jobs, readers, failed)
    assert f"{job} {variant}" == expected
