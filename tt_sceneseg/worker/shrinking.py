"""Makes a draw that fails smaller, with few tries, since each may cost a compile."""

import math
from collections.abc import Callable, Mapping

from tt_sceneseg.contract.sizes import Draw
from tt_sceneseg.hardware.formats import TILE

MOST_TRIES = 200

# Tries the draw that is nearest to these values. It gives that draw if it fails, and else None.
Failing = Callable[[Mapping[str, int]], Draw | None]


def shrunk(draw: Draw, failing: Failing) -> Draw:
    """Lower one size after another for as long as the draw still fails."""
    shrinker = _Shrinker(draw, failing)
    shrinker.fails_at({name: allowed.start for name, allowed in draw.allowed.items()})
    for name in draw.values:  # those that do not matter go first, which makes the other tries cheaper
        shrinker.fails_at_lowest(name)
    settled: set[str] = set()  # as low as they go, until another size is lowered
    while waiting := [name for name in shrinker.draw.values if name not in settled]:
        before = shrinker.draw
        shrinker.lower(waiting[0])
        if shrinker.draw != before:
            settled.clear()
        settled.add(waiting[0])
    return shrinker.draw


class _Shrinker:
    """Holds the smallest draw that has failed so far."""

    def __init__(self, draw: Draw, failing: Failing) -> None:
        self.draw = draw
        self._failing = failing
        self._tried = [dict(draw.values)]

    def fails_at_lowest(self, name: str) -> bool:
        """Try the size's lowest value. The scan may no longer draw the size, now that another is smaller."""
        return name in self.draw.values and self._fails_with(name, self.draw.allowed[name].start)

    def lower(self, name: str) -> None:
        """Take whole tiles off the size, which keeps a ragged last tile as it is, and then take single steps."""
        if self.fails_at_lowest(name):
            return
        allowed = self.draw.allowed[name]
        self._bisect(name, math.lcm(TILE, allowed.step))
        one_less = self.draw.values[name] - allowed.step
        if one_less in allowed and self._fails_with(name, one_less):
            self._bisect(name, allowed.step)

    def _bisect(self, name: str, stride: int) -> None:
        """Look for the least value that fails, among those that lie whole strides below the present one."""
        below = range(self.draw.values[name] - stride, self.draw.allowed[name].start - 1, -stride)[::-1]
        index = 0  # the least is tried first, since most failures need no more
        while below:
            has_failed = self._fails_with(name, below[index])
            below = below[:index] if has_failed else below[index + 1 :]
            index = len(below) // 2

    def _fails_with(self, name: str, value: int) -> bool:
        return self.fails_at({**self.draw.values, name: value})

    def fails_at(self, values: dict[str, int]) -> bool:
        """Try these values, unless they have been tried. If they fail, they are the smallest draw from now on."""
        if values in self._tried or len(self._tried) > MOST_TRIES:
            return False
        self._tried.append(values)
        smaller = self._failing(values)
        self.draw = smaller or self.draw
        return smaller is not None
