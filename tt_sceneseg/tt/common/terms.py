"""Splits float32 values into terms, which the matrix unit can multiply without cutting them.

A term is a bf16 summand. Two terms, the rounded value and its rounded remainder, carry about 16 bits.
"""

import numpy as np
import torch


def bf16_terms(values: np.ndarray, terms: int) -> list[np.ndarray]:
    """Return float32 arrays of bf16 values, largest first, whose sum comes ever closer to `values`."""
    summands = []
    remainder = np.array(values, np.float32)
    for _ in range(terms):
        term = torch.from_numpy(remainder).bfloat16().float().numpy()
        summands.append(term)
        remainder = remainder - term
    return summands


def split_terms(weight: np.ndarray, bias: np.ndarray, terms: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split a layer into the sum of `terms` layers, and return the bf16 weight and bias of each."""
    if terms < 1:
        raise ValueError(f"a layer needs at least one term, not {terms}")
    return list(zip(bf16_terms(weight, terms), bf16_terms(bias, terms), strict=True))
