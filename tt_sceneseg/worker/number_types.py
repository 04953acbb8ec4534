"""What an output's type can hold. A right answer that it cannot hold is no fault of the kernel's."""

import numpy as np

from tt_sceneseg.worker import deviation

SMALLEST_NORMAL = 2.0**-126  # of float32 and bfloat16; a device flushes what is smaller to zero
LARGEST_EXACT_FLOAT64 = 2**53  # a reference cannot tell larger whole numbers apart
NEAR_THE_END = 1 - 2.0**-7  # of a float type; from here, one rounding may give infinity
SIGNIFICANT_BITS = {"float32": 24, "float16": 11, "bfloat16": 8, "bfloat8_b": 7}


def is_whole(dtype: np.dtype) -> bool:
    return dtype.kind in "iub"


def ends_of(dtype: np.dtype) -> tuple[float, float]:
    """The lowest and the highest value of a type."""
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        return -largest, largest
    if dtype.kind == "b":
        return 0, 1
    return max(np.iinfo(dtype).min, -LARGEST_EXACT_FLOAT64), min(np.iinfo(dtype).max, LARGEST_EXACT_FLOAT64)


def is_beyond(reference: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Find the finite answers that lie outside a type."""
    lowest, highest = ends_of(dtype)
    return ((reference < lowest) | (reference > highest)) & np.isfinite(reference)


def is_held(reference: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Find the finite answers that lie inside a type."""
    lowest, highest = ends_of(dtype)
    return (lowest <= reference) & (reference <= highest)


def scaled(array: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply floats, and keep their type. A finite one stays finite."""
    product = np.clip(array * factors, *ends_of(array.dtype))
    return np.where(np.isfinite(array), product, array).astype(array.dtype)


def range_within(reference: np.ndarray, dtype: np.dtype) -> float:
    """The largest magnitude among the finite answers that a type holds."""
    size = deviation.magnitude(reference)
    if size <= ends_of(dtype)[1]:
        return size
    return deviation.magnitude(reference[~is_beyond(reference, dtype)])


def overflowing_as(output: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The reference, with the output's value where both have reached the same end of the output's type."""
    if output.dtype.kind != "f":
        return reference
    near_the_end = NEAR_THE_END * ends_of(output.dtype)[1]
    if deviation.magnitude(reference) < near_the_end:
        return reference
    with np.errstate(invalid="ignore"):
        has_reached_the_end = output * np.sign(reference) >= near_the_end
        is_too_large = is_beyond(reference, output.dtype) | (np.isinf(output) & (np.abs(reference) >= near_the_end))
        return np.where(has_reached_the_end & is_too_large, output, reference)


def avoidable_errors(output: np.ndarray, reference: np.ndarray, dtype: np.dtype, type_name: str) -> np.ndarray:
    """The error of each value, in the output's shape. It is 0 where the output's type allows no better.

    That is so where the answer lies outside the type, where it is below the smallest normal number and so is the
    output, and where it lies between two of the type's values and the output is one of those. `dtype` is the type as
    it is downloaded, and `type_name` what the backend calls it.
    """
    errors = deviation.distance(output, overflowing_as(output, reference)).reshape(reference.shape)
    is_forced = is_beyond(reference, dtype)
    if type_name in SIGNIFICANT_BITS:
        smallest = float(np.finfo(dtype).tiny)
        with np.errstate(invalid="ignore"):
            is_forced |= (np.abs(reference) < smallest) & (np.abs(output) <= smallest)
        _, exponents = np.frexp(reference)
        steps = np.ldexp(1.0, exponents - SIGNIFICANT_BITS[type_name])
        is_forced |= (errors < steps) & (reference != 0)
    return np.where(is_forced, 0, errors)
