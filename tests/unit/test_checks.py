"""The checks pass what is right and catch what is wrong."""

import runpy

import numpy as np
import pytest
import torch
from support import PROBES

from tt_sceneseg.backends.torch_cpu import TorchBackend
from tt_sceneseg.hardware.target import Card, Cpu, Ttsim
from tt_sceneseg.probes import Case, Edge, Input, variant
from tt_sceneseg.system.errors import InputError, ProbeError
from tt_sceneseg.worker import deviation, loader
from tt_sceneseg.worker.case_data import CaseData
from tt_sceneseg.worker.edges import edges
from tt_sceneseg.worker.trial import Trial


def case_of(reference, function, **members):
    def inputs(self, rng):
        return [rng.uniform(1, 2, (1, 1, 4, 8))]

    kernel = variant(max_rel_err=1e-5)(lambda self, backend: function)
    members = {"inputs": inputs, "reference": lambda self, x: reference(x.astype(np.float64)), **members}
    return type("Mine", (Case,), {"id": "mine", "kernel": kernel, **members})()


@pytest.fixture
def problems(context, examine):
    return lambda *arguments, **members: examine(context, case_of(*arguments, **members), "kernel")["kernel"].problems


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
    assert [(promise.max_abs_err, promise.times_stock, promise.faster) for promise in found] == [
        (1, None, False),
        (2, 2, True),
        (3, None, True),
    ]
    with pytest.raises(InputError, match="no error limit for backend cpu"):
        variant(max_abs_err={"device": 1})(len).promise.on(Cpu())


def promising(**promise):
    return variant(**promise)(lambda self, backend: torch.sqrt)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"kernel": promising(faster="plain")}, "has no plain variant"),
        ({"kernel": promising(faster="plain"), "plain": None}, "has no plain variant"),
        ({"kernel": promising(faster=("stock", "plian")), "stock": promising()}, "has no plian variant"),
        ({"kernel": promising(faster=("stock", "plain")), "stock": None, "plain": promising()}, "has no stock variant"),
        ({"kernel": promising(faster="plain"), "plain": promising(timed=False)}, "both must be timed"),
        ({"kernel": promising(faster="kernel")}, "promises to beat itself"),
    ],
)
def test_a_promise_of_speed_that_could_not_be_checked_is_refused(members, message):
    with pytest.raises(InputError, match=message):
        loader.promises_of(case_of(np.sqrt, torch.sqrt, **members), Ttsim())


def test_a_subclass_that_removes_plain_is_still_held_to_stock():
    case = case_of(np.sqrt, torch.sqrt, kernel=promising(faster=("stock", "plain")), stock=promising(), plain=None)
    assert loader.promises_of(case, Ttsim())["kernel"].rivals == {"stock"}


def test_each_reference_is_computed_once_for_all_variants(context, examine):
    """These kernels are coarse on a small input, so the references of float32's yardstick are asked for too."""
    asked = []

    def reference(x):
        asked.append(x.tobytes())
        return np.expm1(x)

    coarse = variant(max_rel_err=1e-5)(lambda self, backend: lambda x: x.exp() - 1)
    signed = {"inputs": lambda self, rng: [rng.uniform(-1, 1, (1, 1, 4, 8))]}  # so that no two edges are alike
    found = examine(context, case_of(reference, None, kernel=coarse, other=coarse, **signed))
    assert all("which float32 copes with" in measurement.problems["edges"] for measurement in found.values())
    assert len(asked) == len(set(asked))


def test_the_errors_are_the_usual_ones():
    output, reference = np.random.default_rng(0).standard_normal((2, 5, 8))
    found = deviation.errors(output.astype(np.float32), reference)
    assert found["pcc"] == pytest.approx(np.corrcoef(output.ravel(), reference.ravel())[0, 1], abs=1e-6)
    assert found["rms_err"] == pytest.approx(np.sqrt(np.mean((output - reference) ** 2)))
    assert found["max_rel_err"] == pytest.approx(np.abs(output - reference).max() / np.abs(reference).max())


def test_large_whole_numbers_that_differ_are_told_apart():
    assert deviation.differing(np.array([2**30], np.uint32), np.array([2**30 + 1], np.uint32)).all()


def test_an_error_is_placed():
    expected, output = np.zeros((2, 8 * 32, 32))
    output[[3, 64], 7] = 1, 2
    where = deviation.locate(output, expected, output != 0, (8, 32))
    assert "row 64, channel 7, tile (2, 0)" in where and where.endswith("worst pixel (2, 0), all on the border")


def naive_variance(x):
    return (x * x).mean(-1) - x.mean(-1) ** 2


@pytest.mark.parametrize("with_stock", [True, False])
@pytest.mark.parametrize(
    ("reference", "right", "wrong", "edge"),
    [
        (lambda x: x.max(-1), lambda x: x.amax(-1), lambda x: x.amax(-1).clamp(min=0), "negative"),
        (np.expm1, torch.expm1, lambda x: x.exp() - 1, "tiny"),
        (lambda x: x.var(-1), lambda x: x.var(-1, correction=0), naive_variance, "offset"),
        (lambda x: 3 * x, lambda x: 3 * x, lambda x: (3 * x).clamp(-5000, 5000), "large"),
    ],
)
def test_the_wider_edges_catch_what_stock_or_float32_copes_with(problems, reference, right, wrong, edge, with_stock):
    members = {"inputs": lambda self, rng: [rng.uniform(-1, 1, (1, 1, 4, 64))]}
    members |= {"stock": variant()(lambda self, backend: right)} if with_stock else {}
    assert problems(reference, right, **members) == {}
    assert (
        f"on the {edge} input, which {'stock' if with_stock else 'float32'} copes"
        in problems(reference, wrong, **members)["edges"]
    )


def test_an_edge_that_stock_fails_too_or_that_has_no_answer_fails_no_kernel(problems):
    stock = variant()(lambda self, backend: lambda x: x.exp() - 1)
    assert problems(np.expm1, lambda x: x.exp() - 1, stock=stock) == {}
    assert problems(np.sqrt, lambda x: x.abs().sqrt()) == {}


def test_a_broken_stock_is_no_yardstick_and_no_excuse(context):
    def unsupported(self, backend):
        raise NotImplementedError

    case = case_of(np.expm1, lambda x: x.exp() - 1, stock=variant()(unsupported))
    trial = Trial(Cpu(), TorchBackend(), CaseData(context, case), "kernel", stock_is_broken=True)
    assert "which float32 copes with" in edges(trial)


def test_each_of_several_outputs_is_held_to_its_own_range(problems):
    assert problems(lambda x: (1e6 * x, x[..., :2]), lambda x: (1e6 * x, x[..., :2] + 0)) == {}
    assert "in output 1" in problems(lambda x: (1e6 * x, x), lambda x: (1e6 * x, x + 0.01))["accuracy"]
    assert "returned 1 tensors" in problems(lambda x: (x, x), torch.clone)["shape"]


def test_an_input_that_is_updated_in_place_must_hold_an_output(problems):
    in_place = {"inputs": lambda self, rng: [Input(rng.uniform(1, 2, (4, 8)), in_place=True)]}
    assert problems(lambda x: 2 * x, lambda x: x.mul_(2), **in_place) == {}
    assert "inputs_unchanged" in problems(lambda x: 2 * x, lambda x: 2 * x, **in_place)
    assert "inputs_unchanged" in problems(lambda x: 2 * x, lambda x: x.mul_(2))


def test_the_forms_that_ttnn_users_write_run_on_the_cpu_too(context, examine):
    for case in runpy.run_path(PROBES / "forms.py")["cases"](context):
        assert examine(context, case)["kernel"].problems == {}, case.id
