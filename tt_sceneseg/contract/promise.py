"""What a variant promises. What `@variant(...)` says is what is enforced."""

import math
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from itertools import product
from typing import Any, TypeVar, cast

from tt_sceneseg.hardware.target import Target
from tt_sceneseg.system.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])
Number = float | Mapping[str, float]
Flag = bool | Mapping[str, bool]
MAX_SETTINGS = 64
BASELINES = ("stock", "plain")


@dataclass(frozen=True)
class Promise:
    """As declared, each value may be a mapping by target. `on` gives the plain values that hold on one."""

    max_abs_err: Any = None
    max_rel_err: Any = None
    times_stock: Any = None
    floor: Any = 0
    programs: Any = None
    faster: Any = False
    predicted: Any = False
    expensive: Any = False
    has_kernels: Any = False
    sweep: Mapping[str, Any] = field(default_factory=dict)  # each parameter's values; in a setting, its one value

    def settings(self, name: str) -> dict[str, "Promise"]:
        """A variant for each combination of the swept values, named like `kernel[cores=4,fidelity=LoFi]`."""
        if not self.sweep:
            return {name: self}
        if name == "stock":
            raise InputError("stock is the baseline, and cannot be swept; sweep a variant of another name")
        chosen = [dict(zip(self.sweep, values, strict=True)) for values in product(*self.sweep.values())]
        names = [f"{name}[{','.join(f'{key}={value}' for key, value in each.items())}]" for each in chosen]
        if len(set(names)) < len(names):
            raise InputError(f"the sweep of {name} has two settings of one name")
        return {setting: replace(self, sweep=each) for setting, each in zip(names, chosen, strict=True)}

    def on(self, target: Target) -> "Promise":
        promised = [each for each in fields(self) if each.name != "sweep"]
        values = {each.name: value_on(target, getattr(self, each.name), each.default) for each in promised}
        if values["max_abs_err"] is None and values["max_rel_err"] is None:
            raise InputError(f"a variant has no error limit for backend {target.name}")
        values["faster"] &= target.on_device
        return Promise(**values)

    @property
    def needs_stock(self) -> bool:
        return bool(self.faster or self.times_stock is not None)


def method_of(variant: str) -> str:
    return variant.partition("[")[0]


def value_on(target: Target, value: Any, default: Any) -> Any:
    if isinstance(value, Mapping):
        if unknown := set(value) - {"cpu", "device", "sim", "card"}:
            raise InputError(f"a promise is for cpu, device, sim or card, not {', '.join(map(repr, unknown))}")
        value = value.get(target.name, value.get("device", default) if target.on_device else default)
    if isinstance(default, bool):
        return bool(value)
    return None if value is None else float(value)


def variant(
    *,
    max_abs_err: Number | None = None,
    max_rel_err: Number | None = None,
    times_stock: Number | None = None,
    floor: Number = 0,
    programs: Number | None = None,
    faster: Flag = False,
    predicted: Flag = False,
    expensive: Flag = False,
    has_kernels: bool = False,
    sweep: Mapping[str, Sequence[Any]] | None = None,
) -> Callable[[Method], Method]:
    """Mark a method `(self, backend) -> callable` as a variant, and say what it promises.

    Its error against float64 stays within `max_abs_err`, and within `max_rel_err` of the output range (1e-3 if neither
    is given), and within `times_stock` times the error of `stock` unless it is below `floor`. On a device it launches
    `programs` programs, is `faster` than `stock`, and returns what `Case.predict` does if it is `predicted`.
    An `expensive` one gets only the checks that need few calls. A baseline that `has_kernels` may launch custom
    programs. A value may be a mapping from `cpu`, `device`, `sim` or `card`.
    With `sweep`, the method takes those parameters too, and each combination of their values is checked and timed.
    """
    if max_abs_err is None and max_rel_err is None:
        max_rel_err = 1e-3
    if sweep and any(isinstance(values, str) or not isinstance(values, Sized) for values in sweep.values()):
        raise InputError("a sweep gives each parameter a list of values")
    if sweep and not 0 < math.prod(map(len, sweep.values())) <= MAX_SETTINGS:
        raise InputError(f"a sweep has from 1 to {MAX_SETTINGS} settings")
    promised = (max_abs_err, max_rel_err, times_stock, floor, programs, faster, predicted, expensive, has_kernels)
    promise = Promise(*promised, sweep or {})

    def mark(method: Method) -> Method:
        @wraps(method)
        def marked(*arguments: Any, **options: Any) -> Any:  # a copy, so that one method can serve several promises
            return method(*arguments, **options)

        marked.__dict__["promise"] = promise
        return cast(Method, marked)

    return mark
