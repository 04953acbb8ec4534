"""The graph rewrites on `cpu`: their probes, the scan, and the forms that a phasing can take."""

import json
import sys
from importlib import import_module

import pytest

from tt_sceneseg import graph
from tt_sceneseg.backends import backend_of
from tt_sceneseg.graph import Phase, Stage
from tt_sceneseg.graph.core import ops_of
from tt_sceneseg.probes import scan
from tt_sceneseg.system.errors import InputError


@pytest.mark.parametrize("probe", ["conv_taps", "group_norm", "geglu", "layout", "phases", "scan"])
def test_every_case_passes(probe, context, examine):
    for case in import_module(f"tt_sceneseg.probes.{probe}").cases(context):
        result = examine(context, case, "kernel")["kernel"]
        assert not result.problems, case.id
        assert any(finding.own for finding in result.findings), case.id
        assert json.loads(result.own_columns["ops_before"])


def test_the_scan_shrinks_a_failure(context, examine, monkeypatch):
    monkeypatch.setattr(sys.modules["tt_sceneseg.graph.layout"], "remapped_axis", lambda order, axis: axis)
    (case,) = [case for case in scan.cases(context) if case.id == "layout"]
    result = examine(context, case, "kernel")["kernel"]
    assert "permute_concat1 on [(10, 10, 10, 10), (10, 10, 10, 10)]" in result.problems["scan"]


def three_blocks(x):
    for name in "abc":
        with graph.block(name):
            x = backend_of(x).activate(x, "relu")
    return x


@pytest.mark.parametrize(
    ("phasing", "wanted"),
    [
        (None, [(0, "stage0"), (1, "stage1"), (2, "stage2")]),
        ([["a", "b"], "c"], [(0, "stage0"), (0, "stage0"), (1, "stage1")]),
        ([Stage(["a"], name="first"), Phase(["b", Stage("c", 1)])], [(0, "first"), (1, "stage1"), (1, "stage2")]),
    ],
)
def test_a_phasing_can_be_given_in_each_form(phasing, wanted):
    phased = graph.phases(graph.record(three_blocks, ((4,), "tile")), phasing)
    activations = [node for node in ops_of(phased) if node.target != "move"]
    assert [(node.meta["phase"], node.meta["stage"]) for node in activations] == wanted


@pytest.mark.parametrize(
    ("phasing", "message"),
    [
        (["a", "b", "c", "d"], "unknown block 'd'"),
        (["a", ["a", "b"], "c"], "block 'a' is in two stages"),
        (["a", "b"], "block 'c' is in no stage"),
        ([Phase(["b"], "early"), "a", "c"], "early needs the later phase1: 'b' reads 'a'"),
    ],
)
def test_a_bad_phasing_is_refused_by_name(phasing, message):
    with pytest.raises(InputError, match=message):
        graph.phases(graph.record(three_blocks, ((4,), "tile")), phasing)


def test_a_rewrite_leaves_the_original_as_it_was():
    def there_and_back(x):
        ops = backend_of(x)
        transposed = ops.permute(x, (1, 0))
        return ops.permute(ops.activate(transposed, "relu"), (1, 0))

    original = graph.record(there_and_back, ((2, 3), "tile"))
    assert graph.op_counts(graph.layout(original)) == {"activate": 1}
    assert graph.op_counts(original) == {"permute": 2, "activate": 1}
