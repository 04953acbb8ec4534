"""The check `edges` reaches all that an input's type holds, and blames a kernel for nothing that it cannot help."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import ndtr, softmax
from support.small_cases import SHAPE, both, normal, trial_of, whole, wide

from tt_sceneseg.backends.rounding import as_bfloat8_b
from tt_sceneseg.hardware.target import Ttsim
from tt_sceneseg.probes import Case, Edge, Input
from tt_sceneseg.worker.bands import bands_of
from tt_sceneseg.worker.checks import accuracy, finite
from tt_sceneseg.worker.edges import edges

TIGHT = {"max_rel_err": 1e-5}
BF16 = {"max_rel_err": 2**-6}
WEIGHTS = torch.randn(64, 48, generator=torch.Generator().manual_seed(0))
with_and_without_stock = pytest.mark.parametrize("has_stock", [True, False], ids=["stock", "float32"])


def problem(*arguments, **options):
    trial = trial_of(*arguments, **options)
    return finite(trial) or accuracy(trial) or edges(trial)


def off_between(low, high):
    return lambda x: torch.where((low <= x) & (x < high), x * 1.01, x)


def layer_norm(x):
    return (wide(x) - wide(x).mean(-1, keepdims=True)) / np.sqrt(wide(x).var(-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("is_simulated", [False, True])
@pytest.mark.parametrize(("dtype", "largest"), [("float32", 2**128 - 2**104), ("bfloat16", 2**128 - 2**120)])
@pytest.mark.parametrize("reference", [np.negative, lambda x: wide(x).sum(-1)], ids=["elementwise", "sum"])
def test_the_bands_have_every_binade_with_both_signs(reference, dtype, largest, is_simulated):
    trial = trial_of(lambda rng: [Input(rng.uniform(1, 2, SHAPE), dtype)], reference, torch.neg)
    if is_simulated:
        trial.target = Ttsim()
    values = np.concatenate([band.arrays(0)[0].ravel() for band in bands_of(trial)])
    for magnitudes in (values[values > 0], -values[values < 0]):
        assert set(np.frexp(magnitudes)[1]) == set(range(-125, 129))
        assert (magnitudes.min(), magnitudes.max()) == (2.0**-126, float(largest))


@with_and_without_stock
@pytest.mark.parametrize("binade", [-126, -90, -30, 20, 77, 127])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_error_in_one_binade_is_found(binade, sign, has_stock):
    def kernel(x):
        return torch.where((x.abs().double().log2().floor() == binade) & (x * sign > 0), x * 0.99, x)

    found = problem(normal(), wide, kernel, torch.clone if has_stock else None)
    value = float(found.partition("at the input ")[2].partition(":")[0])
    assert 2.0**binade <= sign * value * (1 + 1e-7) < 2.0 ** (binade + 1) * (1 + 1e-6)


WRONG = {
    "a band in a sum": (
        normal(),
        lambda x: wide(x).sum(-1),
        lambda x: x.sum(-1),
        lambda x: off_between(1e10, 2e10)(x).sum(-1),
    ),
    "above 1e30 in a sum": (
        normal(),
        lambda x: wide(x).sum(-1),
        lambda x: x.sum(-1),
        lambda x: x.clamp(max=1e30).sum(-1),
    ),
    "a sum that overflows": (
        normal(2),
        lambda a, b: a / 2.0 + wide(b) / 2,
        lambda a, b: a / 2 + b / 2,
        lambda a, b: (a + b) / 2,
    ),
    "one huge factor": (normal(2), lambda a, b: wide(a) * b, torch.mul, lambda a, b: a * b.clamp(max=1e30)),
    "beside huge answers": (
        normal(),
        lambda x: np.exp(wide(x)),
        torch.exp,
        lambda x: torch.where((x + 50).abs() < 9, 1, x.exp()),
    ),
    "uint32 as int32": (
        whole(),
        lambda x: np.minimum(x, 500),
        lambda x: x.long().clamp(max=500),
        lambda x: x.int().clamp(max=500),
    ),
    "uint16 as int16": (
        whole(dtype="uint16"),
        lambda x: x // 3,
        lambda x: x.int() // 3,
        lambda x: x.short().int() // 3,
    ),
    "the lowest int32": (whole(dtype="int32"), wide, torch.clone, lambda x: x.clamp(min=1 - 2**31)),
    "the highest uint32": (whole(), wide, lambda x: x.long(), lambda x: x.long().clamp(max=2**32 - 2)),
    "middling uint8": (whole(dtype="uint8", high=20), wide, torch.clone, lambda x: x - (x // 32 == 2).byte()),
    "equal in float32": (
        whole(2, high=4),
        np.equal,
        lambda a, b: a.long() == b.long(),
        lambda a, b: a.float() == b.float(),
    ),
    "argmax in float32": (
        whole(dtype="int32"),
        lambda x: x.argmax(-1),
        lambda x: x.argmax(-1),
        lambda x: x.float().argmax(-1),
    ),
}


@with_and_without_stock
@pytest.mark.parametrize("name", WRONG)
def test_a_kernel_that_is_wrong_only_far_from_its_usual_inputs_fails(name, has_stock):
    inputs, reference, right, wrong = WRONG[name]
    trial = trial_of(inputs, reference, wrong, right if has_stock else None, TIGHT if name in list(WRONG)[:5] else None)
    assert accuracy(trial) is None
    assert f"which {'stock' if has_stock else 'float32'} copes with" in edges(trial)


RIGHT = {
    "exp that overflows bfloat16": (normal(dtype="bfloat16"), lambda x: np.exp(wide(x)), torch.exp, torch.exp, BF16),
    "exp with an absolute limit": (
        normal(dtype="bfloat16"),
        lambda x: np.exp(wide(x)),
        torch.exp,
        torch.exp,
        {"max_abs_err": 0.5},
    ),
    "exp that saturates": (normal(), lambda x: np.exp(wide(x)), torch.exp, lambda x: x.clamp(max=88.7228).exp(), TIGHT),
    "an output in float16": (
        normal(),
        lambda x: 3 * wide(x),
        lambda x: 3 * x,
        lambda x: (3 * x).half(),
        {"max_rel_err": 2e-3},
    ),
    "an output in bfloat8_b": (
        normal(dtype="bfloat8_b"),
        lambda x: 3 * wide(x),
        lambda x: 3 * x,
        lambda x: as_bfloat8_b(3 * x),
        BF16,
    ),
    "a sum that overflows uint8": (whole(2, "uint8", high=100), lambda a, b: wide(a) + b, torch.add, torch.add, {}),
    "a reference that wraps": (whole(), lambda x: 3 * x, lambda x: 3 * x.long(), lambda x: 3 * x.long(), {}),
    "gelu by erf": (normal(), lambda x: x * ndtr(wide(x)), F.gelu, lambda x: x / 2 * (1 + (x * 0.5**0.5).erf()), TIGHT),
    "terms that cancel": (
        normal(2, "bfloat16"),
        lambda a, b: 0.3 * wide(a) + 0.7 * wide(b),
        lambda a, b: 0.3 * a.float() + 0.7 * b.float(),
        lambda a, b: 0.3 * a + 0.7 * b,
        BF16,
    ),
    "squares that overflow": (
        normal(),
        layer_norm,
        lambda x: F.layer_norm(x, (64,)),
        lambda x: F.layer_norm(x, (64,)),
        {},
    ),
    "softmax": (
        normal(),
        lambda x: softmax(wide(x), -1),
        lambda x: x.softmax(-1),
        lambda x: x.log_softmax(-1).exp(),
        TIGHT,
    ),
    "another order of a sum": (
        normal(),
        lambda x: wide(x) @ WEIGHTS.numpy(),
        lambda x: x @ WEIGHTS,
        lambda x: x.flip(-1) @ WEIGHTS.flip(0),
        TIGHT,
    ),
}


@with_and_without_stock
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_raises_no_false_alarm(name, has_stock):
    inputs, reference, stock, kernel, promise = RIGHT[name]
    assert problem(inputs, reference, kernel, stock if has_stock else None, promise) is None


def test_an_overflow_on_the_usual_input_is_no_fault_and_hides_none():
    def inputs(rng):
        return [rng.choice([1, 2, 100.0], SHAPE) + 0.5]

    assert problem(inputs, lambda x: np.exp(wide(x)), torch.exp) is None
    assert "over the limit" in problem(inputs, lambda x: np.exp(wide(x)), lambda x: x.exp() * 1.01)


def test_a_kernel_that_flushes_a_little_more_than_stock_on_the_tiny_input_passes():
    def flushing(below):
        return lambda a, b: torch.where((a * b).abs() < below * 2.0**-126, 0, a * b)

    def only_tiny(self, arrays):
        return {"tiny": Case.edges(self, arrays)["tiny"]}

    arguments = (normal(2), lambda a, b: wide(a) * b)
    options = {"stock": flushing(1), "promise": {"max_rel_err": 3e-3}, "edges": only_tiny}
    assert problem(*arguments, flushing(3), **options) is None
    assert "tiny" in problem(*arguments, flushing(8), **options)


def test_whole_numbers_are_exact_unless_a_limit_is_promised():
    arguments = (whole(high=10**5), lambda x: x // 2, lambda x: (x.long() + 1) // 2)
    assert "error 1 is over the limit of 0" in problem(*arguments)
    assert problem(*arguments, promise={"max_abs_err": 1}) is None
    assert problem(*arguments, promise={"max_rel_err": 1e-3}) is None


def test_an_output_that_is_too_narrow_for_the_usual_answers_fails():
    assert "over the limit" in problem(whole(), wide, lambda x: x.long().byte())


@pytest.mark.parametrize(
    ("kernel", "edge"),
    [
        (lambda a, b: a + b.nan_to_num(0, torch.inf, -torch.inf), "NaN input 1"),
        (lambda a, b: a.clamp(max=torch.finfo().max) + b, "infinite input"),
        (lambda a, b: torch.where(b == -torch.inf, torch.inf, b) + a, "infinite input"),
    ],
)
def test_nan_and_infinity_count_only_where_they_are_promised(kernel, edge):
    arguments = (normal(2), lambda a, b: wide(a) + b)
    assert problem(*arguments, kernel) is None
    assert f"on the {edge}" in problem(*arguments, kernel, promise={"non_finite": True})
    assert problem(*arguments, torch.add, promise={"non_finite": True}) is None


def test_an_edge_that_overflows_its_input_is_not_tried():
    def kernel(x):
        assert x.isfinite().all()
        return x.clone()

    assert problem(lambda rng: [1e37 * rng.standard_normal(SHAPE)], wide, kernel) is None


TABLE = np.arange(200.0)
ROWS = (32,)
INDEXED = {
    "uint32 indices": (whole(high=200, shape=ROWS), lambda x, i: x[..., 0] + TABLE[i]),
    "signed indices": (whole(dtype="int32", high=200, shape=ROWS), lambda x, i: x[..., 0] + TABLE[i]),
    "uint8 indices": (whole(dtype="uint8", high=200, shape=ROWS), lambda x, i: x[..., 0] + TABLE[i]),
    "indices as floats": (whole(dtype="float32", high=200, shape=ROWS), lambda x, i: x[..., 0] + TABLE[i.astype(int)]),
    "a permutation": (lambda rng: [Input(rng.permutation(64), "int32")], lambda x, order: x[..., np.argsort(order)]),
    "lengths": (whole(high=64, shape=(32, 1)), lambda x, n: x * (np.arange(64) < n)),
    "shifts": (whole(high=8), lambda x, s: x * (np.uint32(1000) >> s)),
    "divisors": (whole(low=1), lambda x, d: x * (np.uint32(2**32 - 1) // d)),
    "a count that sets the shape": (whole(low=1, high=4, shape=(1,)), lambda x, n: np.repeat(x, n[0], 0)),
    "a count that sets a loop": (whole(low=1, high=4, shape=(1,)), lambda x, n: x * max(1 for _ in range(n[0]))),
}


@pytest.mark.parametrize("name", INDEXED)
def test_a_kernel_gets_no_indices_counts_or_shifts_but_those_that_the_probe_draws(name):
    second_input, reference = INDEXED[name]
    given = []

    def kernel(x, second):
        given.append((x.abs().max(), second.numpy().copy()))
        return torch.from_numpy(reference(wide(x.numpy()), second.numpy()))

    trial = trial_of(both(normal(), second_input), lambda x, second: reference(wide(x), second), kernel)
    assert edges(trial) is None
    assert all(np.array_equal(second, trial.arrays[1]) for _, second in given)
    assert max(largest for largest, _ in given) > 1e38  # the other input still has its edges


def test_a_usual_edge_without_an_answer_is_passed_over_and_the_probes_own_is_named():
    def reference(x):
        if not x.any():
            raise ValueError("singular")
        return x

    assert problem(normal(), reference, torch.clone) is None
    trial = trial_of(normal(), reference, torch.clone, edges=lambda self, arrays: {"mine": Edge([0 * arrays[0]])})
    with pytest.raises(ValueError, match="singular"):
        edges(trial)
    assert "the mine input" in str(trial.data.announcer.activity)


@pytest.mark.parametrize(("least", "edge"), [(1e3, "the far offset input"), (1e30, "inputs from 2^")])
def test_a_kernel_that_raises_on_an_edge_is_blamed_at_that_edge(least, edge):
    def kernel(x):
        if x.abs().max() > least:
            raise ValueError("too large")
        return x.clone()

    trial = trial_of(normal(), wide, kernel)
    with pytest.raises(ValueError, match="too large"):
        edges(trial)
    assert str(trial.data.announcer.activity).startswith(f"kernel: edges, on {edge}")


@pytest.mark.parametrize(("dropped", "has_bands"), [("black", True), ("large", False)])
def test_a_case_that_drops_an_edge_which_scales_gets_no_bands(dropped, has_bands):
    def own_edges(self, arrays):
        return {name: edge for name, edge in Case.edges(self, arrays).items() if name != dropped}

    assert bool(problem(normal(), wide, lambda x: x.clamp(max=1e30), edges=own_edges)) == has_bands
