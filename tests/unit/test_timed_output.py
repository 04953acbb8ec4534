"""Every timed call's output is checked, and a variant with a wrong one gets no time."""

import time

import pytest
import torch
from support.small_cases import SHAPE, normal, trials_of, wide

from tt_sceneseg.worker.timer import time_side_by_side


def timed(kernel, stock=lambda x: x + x, inputs=None, reference=lambda x: 2 * wide(x)):
    trials = trials_of(inputs or normal(), reference, {"stock": stock, "kernel": kernel})
    return time_side_by_side(list(trials.values()))


def counting(function):
    """Give the function the number of its call too. That is a tensor, so a replay counts as well."""
    calls = torch.zeros(())
    return lambda x: function(x, calls.add_(1))


def assert_only_the_kernel_is_wrong(measurement, words):
    problems = {finding.variant: finding.problem for finding in measurement.findings}
    assert problems["stock"] is None and words in problems["kernel"]
    assert list(measurement.times) == ["stock"] and list(measurement.timed_mismatches) == ["kernel"]


@pytest.mark.parametrize("wrong_call", [3, 14, 15, 16, 17])
def test_one_wrong_call_among_the_timed_ones_is_found(wrong_call):
    measurement = timed(counting(lambda x, call: x + x + (call == wrong_call)))
    assert_only_the_kernel_is_wrong(measurement, "in timed replay")


def test_a_variant_that_this_worker_has_not_checked_is_held_to_the_reference():
    assert_only_the_kernel_is_wrong(timed(lambda x: 3 * x), "in the call before the timed ones, error")


def test_each_of_several_outputs_is_checked():
    kernel = counting(lambda x, call: (x + x, x + (call > 15)))
    measurement = timed(kernel, lambda x: (x + x, x + 0), reference=lambda x: (2 * wide(x), x))
    assert_only_the_kernel_is_wrong(measurement, "in output 1")


def test_an_input_that_is_updated_in_place_is_followed_from_call_to_call():
    in_place = {"stock": lambda x: x.mul_(2), "inputs": normal(in_place=True)}
    assert list(timed(lambda x: x.add_(x), **in_place).times) == ["stock", "kernel"]
    kernel = counting(lambda x, call: x.mul_(2 + (call > 25)))
    assert_only_the_kernel_is_wrong(timed(kernel, **in_place), "in timed replay")


def test_a_replay_that_leaves_its_output_as_it_was_is_found():
    kept = torch.zeros(SHAPE)
    kernel = counting(lambda x, call: kept.copy_(torch.where(call > 15, kept, x + x)))
    assert_only_the_kernel_is_wrong(timed(kernel), "never written")


def test_checking_does_not_enter_the_time():
    (trial,) = trials_of(normal(), wide, {"kernel": torch.clone}).values()
    download = trial.download
    pause_ns = 1e6

    def slow_download(result):
        time.sleep(pause_ns / 1e9)
        return download(result)

    trial.download = slow_download
    assert min(time_side_by_side([trial]).times["kernel"]) < pause_ns / 2
