"""Runs a reference that is written in numpy in float32, whatever types it asks for.

That shows whether the layer's own formula overflows, underflows or cancels on some input.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch.utils._pytree import tree_map

from tt_sceneseg.contract.case import Case
from tt_sceneseg.worker.deviation import parts


class InFloat32(np.ndarray):
    """An array whose every numpy operation takes float32 operands, and gives such an array again."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "at":  # it changes its first operand
            return ufunc.at(*map(_plain, operands))
        return _in_float32(getattr(ufunc, method), operands, options)

    def __array_function__(self, function: Callable, types: Any, operands: Any, options: Any) -> Any:
        return _in_float32(function, operands, options)


def reference_in_float32(case: Case, arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Give the case's answers. They are `InFloat32` unless the reference left numpy's operations, say for torch's.

    Whole numbers are widened, so an answer that only came from wrapping around is not given again.
    """
    widened = [array.astype(np.float32 if array.dtype.kind == "f" else np.int64) for array in arrays]
    with np.errstate(all="ignore"):
        answer = case.reference(*(array.view(InFloat32) if array.dtype.kind == "f" else array for array in widened))
    return tuple(map(np.asanyarray, parts(answer)))


def _in_float32(function: Callable, operands: Sequence[Any], options: dict[str, Any]) -> Any:
    narrowed = {name: tree_map(_plain if name == "out" else _narrowed, value) for name, value in options.items()}
    return tree_map(_marked, function(*tree_map(_narrowed, tuple(operands)), **narrowed))


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, InFloat32) else value


def _narrowed(value: Any) -> Any:
    if value is np.float64:
        return np.float32
    if isinstance(value, np.ndarray | np.generic) and value.dtype == np.float64:
        return np.asarray(value, np.float32)
    return _plain(value)


def _marked(value: Any) -> Any:
    is_float = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"
    return np.asarray(value).view(InFloat32) if is_float else value
