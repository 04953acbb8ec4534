"""Turns a right kernel into a wrong one from Python, for the defects that an edit of the C++ cannot make.

A spoiler takes a case and its right kernel, and returns the wrong callable. The `cpu` backend runs no C++, so there
every defect is made by a spoiler.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.selftest.edits import edited
from tt_sceneseg.tt.stem.kernel import StemKernel

Spoiler = Callable[[Any, Any], Callable]

CALLS_PER_FLIP = 5
COUNTERS = 100  # are used in turn, so that none gets far in the checks' plain calls
RIGHT_REPLAYS = 8
CLEARED_VALUES = 16  # as many as the 64 bytes that this defect overwrites on a device


def unchanged(case: Any, kernel: Any) -> Callable:
    """Returns the kernel as it is, for a defect that lies in how the kernel was made or in what it is used as."""
    return kernel


def changing_output(change: Callable[[Tensor], Tensor]) -> Spoiler:
    """Makes a spoiler that applies `change` to what the kernel returns."""

    def spoil(case: Any, kernel: Any) -> Callable:
        return lambda x: change(kernel(x))

    return spoil


def changing_input(change: Callable[[Tensor], Tensor]) -> Spoiler:
    """Makes a spoiler that applies `change` to what the kernel is given."""

    def spoil(case: Any, kernel: Any) -> Callable:
        return lambda x: kernel(change(x))

    return spoil


def changing_stem(weights: Callable = np.copy, bias: Callable = np.copy) -> Spoiler:
    """Makes a spoiler that builds the stem's kernel from changed weights or a changed bias map."""

    def spoil(case: Any, kernel: Any) -> Callable:
        folded_weights, bias_map = case.folded
        return StemKernel(weights(folded_weights), case.hw, compact_bias=bias(bias_map))

    return spoil


def keeping_first_address(tensor_name: str) -> Spoiler:
    """Makes a spoiler whose kernel goes on reading the first tensor that it was given as its last argument.

    `tensor_name` is what the C++ calls that argument.
    """

    def spoil(case: Any, kernel: Any) -> Callable:
        first_tensor = None  # Holding it also keeps its address from being given to another tensor.

        def call(*tensors: Tensor) -> Tensor:
            nonlocal first_tensor
            on_device = backend_of(tensors[0]).on_device
            if first_tensor is None:
                first_tensor = tensors[-1]
                if on_device:
                    _compile_address_in(kernel, tensor_name, len(tensors) - 1, first_tensor.buffer_address())
            if on_device:
                return kernel(*tensors)
            return kernel(*tensors[:-1], first_tensor)

        return call

    return spoil


def _compile_address_in(kernel: Any, name: str, position: int, address: int) -> None:
    """Edits the kernel's C++ to find one of its tensors at a fixed address."""
    first_compile_time_argument = 2 * position  # Each tensor has two.
    accessor = f"TensorAccessor(TensorAccessorArgs<{first_compile_time_argument}>(), {address})"
    edited(kernel, f"{name} = tensor::{name}()", f"{name} = {accessor}")


def keeping_first_output(case: Any, kernel: Any) -> Callable:
    """Runs the kernel once, and returns that output for every later call."""
    first_output = None

    def call(x: Tensor) -> Tensor:
        nonlocal first_output
        if first_output is None:
            first_output = kernel(x)
        return first_output

    return call


def clearing_input(case: Any, kernel: Any) -> Callable:
    """Returns the right output, and then overwrites the start of the input."""

    def call(x: Tensor) -> Tensor:
        output = kernel(x)
        x[..., :CLEARED_VALUES].zero_()
        return output

    return call


def flipping_a_bit(case: Any, kernel: Any) -> Callable:
    """Flips the lowest bit of one output value in every fifth call."""
    wait = "cb_wait_front(cb::out, 1);"
    flipping_kernel = edited(case.right(), wait, f"{wait} *reinterpret_cast<volatile uint32_t*>(out) ^= 1;")
    call_numbers = count(1)

    def call(x: Tensor) -> Tensor:
        if next(call_numbers) % CALLS_PER_FLIP != 0:
            return kernel(x)
        output = flipping_kernel(x)
        if not backend_of(x).on_device:
            output.view(torch.int32)[..., 0] ^= 1
        return output

    return call


def leaking(case: Any, kernel: Any) -> Callable:
    """Keeps every output alive."""
    outputs: list[Tensor] = []

    def call(x: Tensor) -> Tensor:
        outputs.append(kernel(x))
        return outputs[-1]

    return call


def launching_twice(case: Any, kernel: Any) -> Callable:
    """Runs the kernel twice in each call."""

    def call(x: Tensor) -> Tensor:
        outputs = [kernel(x), kernel(x)]
        return outputs[-1]

    return call


def using_plain(case: Any, kernel: Any) -> Callable:
    """Returns the case's less accurate variant `plain` in the kernel's place."""
    return case.right_variants.plain(case, None)


def repeating_halo_row(case: Any, kernel: Any) -> Callable:
    """For the last row of the output, makes the first row of the window repeat the second."""

    def call(x: Tensor) -> tuple[Tensor, Tensor]:
        output, mean = kernel(x)
        second_row = x.reshape(*case.hw, -1)[-2]
        wrong_output, _ = kernel(_with_row(case, x, -3, second_row))
        width = case.output_hw[1]
        output[:, :, -width:] = wrong_output[:, :, -width:]
        return output, mean

    return call


def ignoring_last_row(case: Any, kernel: Any) -> Callable:
    """Treats the last row of the image as padding."""
    return lambda x: kernel(_with_row(case, x, -1, 0))


def _with_row(case: Any, x: Tensor, row: int, values: Tensor | float) -> Tensor:
    """Returns a copy of the case's image with one row replaced."""
    image = x.reshape(*case.hw, -1).clone()
    image[row] = values
    return image.reshape(x.shape)


def without_last_tile(output: Tensor) -> Tensor:
    """Returns a new tensor into which all of the output but its last tile of rows was copied."""
    copy = torch.empty_like(output)
    copy[:, :, :-TILE] = output[:, :, :-TILE]
    return copy


def tiring(case: Any, kernel: Any) -> Callable:
    """Gives a wrong output in every replay of a trace but the first few. Only timing replays one so often."""
    counters = [torch.zeros(()) for _ in range(COUNTERS)]  # tensors, so that a replay counts too

    def call(x: Tensor) -> Tensor:
        counter = counters.pop(0)
        counters.append(counter)
        return kernel(x) + (counter.add_(1) > RIGHT_REPLAYS)

    return call


def with_padding_in_mean(outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns the depthwise kernel's outputs as if its 63 pixels had been averaged over two whole tiles of rows."""
    output, mean = outputs
    return output, mean * 63 / (2 * TILE)


def with_inner_bias_on_top(bias_map: np.ndarray) -> np.ndarray:
    """Returns the bias map of the stem's 32 pixels wide output, with the top row's bias taken from the second row."""
    return np.concatenate([bias_map[32:64], bias_map[32:]])
