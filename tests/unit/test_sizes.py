"""Which sizes a scan draws, how a failure is shrunk, and what a scan may not do."""

import math
import runpy
from importlib import import_module
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import EXAMPLES

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.contract.sizes import values_in
from tt_sceneseg.hardware.target import Cpu
from tt_sceneseg.harness.options import BUILT_IN
from tt_sceneseg.harness.replays import latest_that_suffice, without_needless
from tt_sceneseg.probes import Case, Context
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker import measure
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.messages import Measurement
from tt_sceneseg.worker.scans import case_near, drawn_cases
from tt_sceneseg.worker.shrinking import shrunk
from tt_sceneseg.worker.trial import Trial


def scan_of(**bounds):
    def scan(context, size):
        for name, its_bounds in bounds.items():
            size(name, *its_bounds)
        return Case()

    return scan


def drawn(scan, how_many, seed=0):
    return [tuple(draw.values.values()) for draw, _ in drawn_cases(scan, Context("cpu", seed), how_many)]


def tiles_of(shape):
    return math.prod(math.ceil(size / 32) for size in shape)


@pytest.mark.parametrize("bounds", [(1, 500), (1, 32), (100, 128), (64, 4096), (16, 512, 16), (60, 200, 48), (1, 5)])
def test_the_first_size_is_ragged_whatever_the_seed(bounds):
    for seed in range(5):
        [first] = drawn(scan_of(rows=bounds, columns=bounds), 1, seed)
        assert all(size % 32 for size in first)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ((1, 500), (1, 500)),
        ((32, 256, 32), (32, 256, 32)),
        ((1, 20), (64, 512, 64)),
        ((100, 150), (100, 150)),
        ((1, 6), (1, 6)),
    ],
)
def test_two_shapes_of_equal_volume_follow_each_other_early(rows, columns):
    for seed in range(5):
        shapes = drawn(scan_of(rows=rows, columns=columns), 4, seed)
        assert any(math.prod(first) == math.prod(second) for first, second in pairwise(shapes)), shapes


def test_the_sides_are_swapped_and_then_a_shape_of_that_volume_has_more_tiles():
    shapes = drawn(scan_of(batch=(1, 3), channels=(1, 900), height=(1, 200), width=(1, 200)), 4)
    assert [shape[2:] for shape in shapes[1:]] == [(32, 64), (64, 32), (16, 128)]
    assert len({shape[:2] for shape in shapes[1:]}) == 1


def test_twenty_sizes_reach_faces_tiles_cores_and_both_bounds():
    shapes = drawn(scan_of(rows=(1, 5000), columns=(1, 5000)), 20)
    assert {(1, 1), (17, 17), (32, 32), (33, 33), (5000, 5000)} <= set(shapes)
    assert {12, 14, 111, 131} <= set(map(tiles_of, shapes))


def test_the_cores_are_passed_by_two_short_sides_together_and_by_a_size_that_counts_tiles():
    assert 132 in map(tiles_of, drawn(scan_of(rows=(1, 400), columns=(1, 400)), 5))
    assert {(131,), (111,), (14,)} <= set(drawn(scan_of(tiles=(1, 140)), 12))


def test_the_seed_picks_the_later_sizes_and_more_sizes_start_with_fewer():
    scan = scan_of(rows=(1, 500), columns=(1, 500))
    assert drawn(scan, 20, seed=1) == drawn(scan, 40, seed=1)[:20]
    assert drawn(scan, 20, seed=1) != drawn(scan, 20, seed=2)
    assert drawn(scan, 8, seed=1) == drawn(scan, 8, seed=2)


def test_a_scan_with_few_sizes_gives_each_once():
    assert sorted(drawn(scan_of(rows=(3, 12, 4), stride=(1, 2)), 50)) == [
        (rows, stride) for rows in (4, 8, 12) for stride in (1, 2)
    ]
    assert drawn(scan_of(), 5) == [()]


@given(st.integers(-50, 300), st.integers(0, 5000), st.integers(1, 70), st.integers(0, 99))
def test_every_draw_keeps_its_bounds_and_its_id_names_it(low, span, multiple, seed):
    def scan(context, size):
        rows = size("rows", low, low + multiple + span, multiple)
        size("kept", rows, 2 * abs(rows))
        assert size("rows", low, low + multiple + span, multiple) == rows
        return Case()

    for draw, _ in drawn_cases(scan, Context("cpu", seed), 25):
        rows, kept = draw.values.values()
        assert low <= rows <= low + multiple + span
        assert rows % multiple == 0
        assert rows <= kept <= 2 * abs(rows)
        assert values_in(draw.case_id) == draw.values


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        (lambda context, size: size("n", 9, 3), "'n' has a low of 9, which is above its high of 3"),
        (lambda context, size: size("n", 33, 63, 32), "'n' has no multiple of 32 from 33 to 63"),
        (lambda context, size: size("n", 1, 9, 0), "a multiple of at least 1, not 0"),
        (lambda context, size: size("n", 1, 9.5), "a whole number as its high, not 9.5"),
        (lambda context, size: size("a=b", 1, 9), "a name with no comma and no equals sign, not 'a=b'"),
        (lambda context, size: size(7, 1, 9), "a name with no comma and no equals sign, not 7"),
        (lambda context, size: size("n", 1, 9) + size("n", 1, 8), r"'n' is drawn twice, .* \(1, 9, 1\) and of \(1, 8"),
        (lambda context, size: size("m", size("n", 1, 99), 20) and Case(), "at n=33: size 'm' has a low of 33"),
        (lambda context, size: None, "must return one Case, not NoneType"),
        (lambda context, size: [Case()], "must return one Case, not list"),
        (lambda context, size: 1 // (size("n", 1, 99) - 1), "at n=1: ZeroDivisionError"),
        (lambda context: Case(), "TypeError: .* takes 1 positional argument"),
    ],
)
def test_a_bad_scan_is_refused_with_its_mistake(scan, message):
    with pytest.raises(InputError, match=message):
        drawn(scan, 5)


@pytest.mark.parametrize(
    ("fails", "smallest"),
    [
        (lambda rows, columns: True, (1, 16)),
        (lambda rows, columns: rows > 32 and rows % 32, (33, 16)),
        (lambda rows, columns: rows > 1000 and rows % 32, (1001, 16)),
        (lambda rows, columns: rows > 110 * 32, (3521, 16)),
        (lambda rows, columns: rows > 16 and columns > 64, (17, 80)),
    ],
)
def test_a_failure_is_shrunk_with_few_tries(fails, smallest):
    scan = scan_of(rows=(1, 5000), columns=(16, 800, 16))
    tries = []

    def failing(values):
        tries.append(values)
        draw, _ = case_near(scan, Context("cpu", 0), values)
        return draw if fails(**draw.values) else None

    start = failing({"rows": 4177, "columns": 720})
    assert tuple(shrunk(start, failing).values.values()) == smallest
    assert len(tries) <= 25


@given(st.integers(1, 150).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1))))
def test_only_the_earlier_cases_that_a_failure_needs_are_kept(example):
    how_many, needed = example

    def fails_after(earlier):
        return needed <= set(earlier)

    assert without_needless(latest_that_suffice(list(range(how_many)), fails_after), fails_after) == sorted(needed)
    assert latest_that_suffice(list(range(how_many)), lambda earlier: False) is None


def assert_right_at_drawn_sizes(probe, context):
    if probe.endswith(".py"):
        scan = runpy.run_path(str(EXAMPLES / probe))["scan"]
    else:
        scan = import_module(f"tt_sceneseg.probes.{probe}").scan
    cases = drawn_cases(scan, context, 20)
    assert len(cases) == 20
    for draw, case in cases:
        data = CaseData(context, case)
        for variant in set(case.promises()) - {"stock", "plain"}:
            trial = Trial(Cpu(), TorchBackend(), data, variant)
            found = sum(measure.examine(trial, is_drawn=True), Measurement())
            assert not found.problems, f"seed {context.seed}, {variant} at {draw}"
            assert "accuracy" in [finding.check for finding in found.findings]


SCANNED = [name for name in BUILT_IN if hasattr(import_module(f"tt_sceneseg.probes.{name}"), "scan")]
OUR_SCANS = [*SCANNED, "square.py", "scale.py"]


@pytest.mark.parametrize("probe", OUR_SCANS)
def test_our_kernels_are_right_at_twenty_drawn_sizes(probe, context):
    assert_right_at_drawn_sizes(probe, context)


@pytest.mark.long
@pytest.mark.parametrize("probe", OUR_SCANS)
def test_our_scans_raise_no_false_alarm_over_fifty_seeds(probe, context):
    for seed in range(1, 51):
        assert_right_at_drawn_sizes(probe, Context("cpu", seed, "bgr", context.weights_path, ()))
