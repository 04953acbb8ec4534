"""Cases of a few lambdas, which run on the CPU in this process."""

import numpy as np
from support.in_process import trials

from tt_sceneseg.contract.context import BaseContext
from tt_sceneseg.probes import Case, Input, variant

SHAPE = (1, 1, 32, 64)


def normal(count=1, dtype="float32", **form):
    return lambda rng: [Input(rng.standard_normal(SHAPE), dtype, **form) for _ in range(count)]


def whole(count=1, dtype="uint32", low=0, high=1000, shape=SHAPE):
    return lambda rng: [Input(rng.integers(low, high, shape), dtype) for _ in range(count)]


def both(first, second):
    return lambda rng: first(rng) + second(rng)


def wide(array):
    return array.astype(np.float64)


def trials_of(inputs, reference, functions, promise=None, **members):
    """Set up a variant for each of the functions, which are given by name. They all make the same promise."""
    for name, function in functions.items():
        members[name] = variant(**promise or {})(lambda self, backend, function=function: function)
    members["inputs"] = lambda self, rng: inputs(rng)
    members["reference"] = lambda self, *arrays: reference(*arrays)
    return trials(BaseContext("cpu", 0), type("Small", (Case,), {"id": "small", **members})())


def trial_of(inputs, reference, kernel, stock=None, promise=None, **members):
    functions = {"kernel": kernel, "stock": stock} if stock else {"kernel": kernel}
    return trials_of(inputs, reference, functions, promise, **members)["kernel"]
