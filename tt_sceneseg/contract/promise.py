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
Rivals = bool | str | tuple[str, ...]

MAX_SETTINGS = 64
USUAL_REL_ERR = 1e-3
BASELINES = ("stock", "plain")
TARGET_KEYS = {"cpu", "device", "sim", "card"}


@dataclass(frozen=True)
class Promise:
    """The arguments of `@variant`.

    As declared, each value may be a mapping by target. `on` gives the plain values that hold on one target.
    """

    max_abs_err: Any = None
    max_rel_err: Any = None
    times_stock: Any = None
    floor: Any = 0
    programs: Any = None
    faster: Any = False
    predicted: Any = False
    expensive: Any = False
    has_kernels: Any = False
    timed: Any = True
    sweep: Mapping[str, Any] = field(default_factory=dict)  # each parameter's values; in a setting, its one value
    non_finite: Any = False
    exact_integers: Any = False  # it gave no limit, and the usual one is only for floats

    def settings(self, name: str) -> dict[str, "Promise"]:
        """Make a variant for each combination of the swept values, named like `kernel[cores=4,fidelity=LoFi]`."""
        if not self.sweep:
            return {name: self}
        if name == "stock":
            raise InputError("stock is the baseline, and cannot be swept; sweep a variant of another name")
        settings = {}
        for values in product(*self.sweep.values()):
            chosen = dict(zip(self.sweep, values, strict=True))
            label = ",".join(f"{parameter}={value}" for parameter, value in chosen.items())
            setting = f"{name}[{label}]"
            if setting in settings:
                raise InputError(f"the sweep of {name} has two settings of one name")
            settings[setting] = replace(self, sweep=chosen)
        return settings

    def on(self, target: Target) -> "Promise":
        """The values that hold on this target."""
        values = {
            declared.name: value_on(target, getattr(self, declared.name), declared.default)
            for declared in fields(self)
            if declared.name not in ("sweep", "faster")
        }
        if values["max_abs_err"] is None and values["max_rel_err"] is None:
            raise InputError(f"a variant has no error limit for backend {target.name}")
        faster = _entry_for(target, self.faster, False)
        return Promise(**values, faster=faster if target.on_device else False)  # a host's times prove nothing

    @property
    def rivals(self) -> set[str]:
        """The variants that it promises to beat, on any target."""
        promised = self.faster.values() if isinstance(self.faster, Mapping) else [self.faster]
        names: set[str] = set()
        for faster in filter(None, promised):
            if isinstance(faster, tuple | list):
                names.update(faster)
            else:
                names.add(faster if isinstance(faster, str) else "stock")
        return names

    @property
    def held_against(self) -> set[str]:
        """The variants that it promises something against. Without them, that promise could not fail."""
        if self.times_stock is None:
            return self.rivals
        return {"stock", *self.rivals}


def method_of(variant: str) -> str:
    """The name of the case's method: that of the variant, without a sweep's setting."""
    return variant.partition("[")[0]


def value_on(target: Target, value: Any, default: Any) -> Any:
    """A promised flag or number as it holds on this target."""
    value = _entry_for(target, value, default)
    if isinstance(default, bool):
        return bool(value)
    return None if value is None else float(value)


def _entry_for(target: Target, value: Any, default: Any) -> Any:
    """In a mapping, the target's own name goes before `device`."""
    if not isinstance(value, Mapping):
        return value
    if unknown := set(value) - TARGET_KEYS:
        raise InputError(f"a promise is for cpu, device, sim or card, not {', '.join(map(repr, unknown))}")
    if target.name in value:
        return value[target.name]
    return value.get("device", default) if target.on_device else default


def variant(
    *,
    max_abs_err: Number | None = None,
    max_rel_err: Number | None = None,
    times_stock: Number | None = None,
    floor: Number = 0,
    programs: Number | None = None,
    faster: Rivals | Mapping[str, Rivals] = False,
    predicted: Flag = False,
    non_finite: Flag = False,
    expensive: Flag = False,
    has_kernels: bool = False,
    timed: Flag = True,
    sweep: Mapping[str, Sequence[Any]] | None = None,
) -> Callable[[Method], Method]:
    """Mark a method `(self, backend) -> callable` as a variant, and say what it promises.

    A value may be a mapping from `cpu`, `device`, `sim` or `card`.

    Args:
        max_abs_err: The limit on its error against float64.
        max_rel_err: The same, as a fraction of the output's range. With neither limit, this one is 1e-3, and an
            output of integers must be exact.
        times_stock: Its error is at most this many times that of `stock`, or below `floor`.
        floor: See `times_stock`.
        programs: On a device, one call launches this many programs.
        faster: On a device, it beats the variant of this name, or each of a tuple of names. True stands for `stock`.
        predicted: On a device, it returns what `Case.predict` does.
        non_finite: It treats NaN and infinity in its inputs as the reference does.
        expensive: It gets only the checks that need few calls.
        has_kernels: Though it is a baseline, it may launch custom programs.
        timed: False leaves it untimed, as for a torch form that only emulates a device's rounding.
        sweep: The method takes these parameters too. Each combination of their values is checked and timed.
    """
    gives_no_limit = max_abs_err is None and max_rel_err is None
    if gives_no_limit:
        max_rel_err = USUAL_REL_ERR
    if sweep:
        _require_sound(sweep)
    promise = Promise(
        max_abs_err=max_abs_err,
        max_rel_err=max_rel_err,
        times_stock=times_stock,
        floor=floor,
        programs=programs,
        faster=faster,
        predicted=predicted,
        expensive=expensive,
        has_kernels=has_kernels,
        timed=timed,
        sweep=sweep or {},
        non_finite=non_finite,
        exact_integers=gives_no_limit,
    )

    def mark(method: Method) -> Method:
        @wraps(method)
        def marked(*arguments: Any, **options: Any) -> Any:  # a copy, so that one method can serve several promises
            return method(*arguments, **options)

        marked.__dict__["promise"] = promise
        return cast(Method, marked)

    return mark


def _require_sound(sweep: Mapping[str, Sequence[Any]]) -> None:
    if any(isinstance(values, str) or not isinstance(values, Sized) for values in sweep.values()):
        raise InputError("a sweep gives each parameter a list of values")
    if not 0 < math.prod(map(len, sweep.values())) <= MAX_SETTINGS:
        raise InputError(f"a sweep has from 1 to {MAX_SETTINGS} settings")
