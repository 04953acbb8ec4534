"""The `size` that a probe's `scan(context, size)` is given, and the record of what it drew."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tt_sceneseg.system.errors import InputError

SCAN = "scan"  # the id of the case that stands for all of a probe's drawn sizes
ONE_DRAW = f"{SCAN}:"  # how the id of one draw starts, as in `scan:rows=33,columns=1`

Choose = Callable[[str, range], int]  # from a size's name and the values that it may have, to one of those


@dataclass(frozen=True)
class Draw:
    """The sizes that one call of a scan drew, by name, in the order in which it drew them."""

    values: Mapping[str, int]
    allowed: Mapping[str, range]

    def __str__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.values.items()) or "its one size"

    @property
    def case_id(self) -> str:
        """What `--case` takes to run these sizes."""
        return ONE_DRAW + ",".join(f"{name}={value}" for name, value in self.values.items())


class Size:
    """Draws the sizes of one case of a scan."""

    def __init__(self, choose: Choose) -> None:
        self._choose = choose
        self._bounds: dict[str, tuple[int, int, int]] = {}
        self._values: dict[str, int] = {}
        self._allowed: dict[str, range] = {}

    def __call__(self, name: str, low: int, high: int, multiple: int = 1) -> int:
        """Draw a multiple of `multiple` from `low` to `high`, both included. A name always gives the same number."""
        if not (isinstance(name, str) and name.isprintable() and name.strip()) or {",", "="} & set(name):
            raise InputError(f"a size needs a name with no comma and no equals sign, not {name!r}")
        name = str.__str__(name)  # the name goes to the run's process, which cannot know a class of the probe's
        bounds = (_whole(name, "low", low), _whole(name, "high", high), _whole(name, "multiple", multiple))
        if name not in self._bounds:
            self._allowed[name] = _allowed(name, *bounds)
            self._values[name] = self._choose(name, self._allowed[name])
            self._bounds[name] = bounds
        if bounds != self._bounds[name]:
            raise InputError(
                f"size {name!r} is drawn twice, with (low, high, multiple) of {self._bounds[name]} and of {bounds}"
            )
        return self._values[name]

    @property
    def draw(self) -> Draw:
        """What has been drawn so far."""
        return Draw(dict(self._values), dict(self._allowed))


def _whole(name: str, argument: str, value: Any) -> int:
    with suppress(TypeError):
        if abs(operator.index(value)) < 2**62:
            return int(value)
    raise InputError(f"size {name!r} needs a whole number as its {argument}, not {value!r}")


def _allowed(name: str, low: int, high: int, multiple: int) -> range:
    if multiple < 1:
        raise InputError(f"size {name!r} needs a multiple of at least 1, not {multiple}")
    if low > high:
        raise InputError(f"size {name!r} has a low of {low}, which is above its high of {high}")
    allowed = range(low + -low % multiple, high + 1, multiple)
    if not allowed:
        raise InputError(f"size {name!r} has no multiple of {multiple} from {low} to {high}")
    return allowed


def nearest(wanted: int, allowed: range) -> int:
    """The first allowed value that is at least `wanted`, or else the last."""
    index = -((allowed.start - wanted) // allowed.step)  # rounded up
    return allowed[min(max(index, 0), len(allowed) - 1)]


def near(wanted: Mapping[str, int]) -> Choose:
    """Choose each size as near to its wanted value as is allowed. One that has none gets its lowest."""
    return lambda name, allowed: nearest(wanted.get(name, allowed.start), allowed)


def values_in(case_id: str) -> dict[str, int] | None:
    """The sizes that the id of one draw names, or None if it is no such id."""
    if not case_id.startswith(ONE_DRAW):
        return None
    items = filter(None, case_id.removeprefix(ONE_DRAW).split(","))
    try:
        return {name: int(value) for name, value in (item.split("=") for item in items)}
    except ValueError:
        return None
