"""The checks pass what is right and catch what is wrong."""

import numpy as np
import pytest
import torch

from tt_sceneseg.errors import InputError, ProbeError
from tt_sceneseg.execution import compare
from tt_sceneseg.probes import Case, Edge, variant
from tt_sceneseg.target import Card, Cpu, Ttsim


def case_of(reference, function, **members):
    def inputs(self, rng):
        return [rng.uniform(1, 2, (1, 1, 4, 8))]

    kernel = variant(max_rel_err=1e-5)(lambda self, backend: function)
    members = {"inputs": inputs, "reference": lambda self, x: reference(x.astype(np.float64)), **members}
    return type("Mine", (Case,), {"id": "mine", "kernel": kernel, **members})()


@pytest.fixture
def problems(context, examine):
    return lambda *arguments, **members: examine(context, case_of(*arguments, **members))["kernel"].problems


def with_first(value):
    def function(x):
        y = 2 * x
        y[0, 0, 0, 0] = value
        return y

    return function


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
def test_where_the_reference_is_not_finite_the_output_must_match_and_the_rest_is_still_held(problems, odd):
    reference = with_first(odd)
    assert problems(reference, reference) == {}
    assert "accuracy" in problems(reference, lambda x: torch.full_like(x, 12345))
    assert "accuracy" in problems(reference, lambda x: reference(1.01 * x))
    for other in {np.inf, -np.inf, np.nan, 1e30} - {odd}:
        assert "accuracy" in problems(reference, with_first(other))


def test_an_edge_whose_reference_is_infinite_is_still_checked(problems):
    assert problems(np.log, torch.log) == {}
    assert "black" in problems(np.log, lambda x: torch.where(x == 0, 12345, x.log()))["edges"]


@pytest.mark.parametrize(
    ("verdict", "passes"),
    [
        (None, True),
        (True, True),
        (np.True_, True),
        (torch.tensor(True), True),
        (False, False),
        (np.False_, False),
        (torch.tensor(False), False),
        ("", False),
        ("does not apply", False),
    ],
)
def test_a_probes_verdict_is_taken_as_people_mean_it(problems, verdict, passes):
    found = problems(np.sqrt, torch.sqrt, checks=lambda self, trial: [("mine", verdict), ("mine", None)])
    assert list(found) == ([] if passes else ["mine"])


@pytest.mark.parametrize(
    "members",
    [
        {"checks": lambda self, trial: [("mine", 0)]},
        {"checks": lambda self, trial: [("mine", np.array([True, False]))]},
        {"edges": lambda self, arrays: {"wide": Edge(arrays, np.inf)}},
        {"columns": lambda self, trial: {"mine": object()}},
        {"inputs": lambda self, rng: [-np.ones((1, 1, 4, 8))]},
    ],
)
def test_what_would_prove_nothing_is_the_probes_fault(problems, members):
    with pytest.raises(ProbeError):
        problems(np.sqrt, torch.sqrt, **members)


def test_a_promise_can_differ_by_target():
    declared = variant(max_abs_err={"cpu": 1, "device": 2, "sim": 3}, times_stock={"card": 2}, faster=True)(len).promise
    found = [declared.on(target) for target in (Cpu(), Card(), Ttsim())]
    assert [(each.max_abs_err, each.times_stock, each.faster) for each in found] == [
        (1, None, False),
        (2, 2, True),
        (3, None, True),
    ]
    with pytest.raises(InputError, match="no error limit for backend cpu"):
        variant(max_abs_err={"device": 1})(len).promise.on(Cpu())


def test_large_whole_numbers_that_differ_are_told_apart():
    assert compare.differing(np.array([2**30], np.uint32), np.array([2**30 + 1], np.uint32)).all()


def test_an_error_is_placed():
    expected, output = np.zeros((2, 8 * 32, 32))
    output[[3, 64], 7] = 1, 2
    where = compare.locate(output, expected, output != 0, (8, 32))
    assert "row 64, channel 7, tile (2, 0)" in where and where.endswith("worst pixel (2, 0), all on the border")
