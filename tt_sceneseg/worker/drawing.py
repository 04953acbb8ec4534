"""Which sizes a scan tries, and in which order. docs/sizes.md has an example.

Each size may cost a compile, so a scan has few of them. The boundaries therefore come first, whatever the seed. We
cannot know whether a size counts values, tiles or image rows, so a count of cores is tried both as tiles and as it is.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, count, cycle

import numpy as np

from tt_sceneseg.contract.sizes import Choose, Draw, near, nearest
from tt_sceneseg.hardware.formats import TILE

FACE = TILE // 2
# Counts around the 110 or 130 cores of a grid, its 11 or 13 columns, and its 10 rows. One too many comes first, since
# that is where work no longer divides evenly. The second order takes turns with the first.
AROUND_CORES = (131, 14, 111, 12, 11, 130, 13, 110, 10, 129, 109, 9)
IN_ANOTHER_ORDER = (14, 131, 12, 111, 130, 11, 110, 13, 10, 109, 129, 9)
MOST_PAIRS = 3  # of sizes, whose product is kept while their values change
MOST_REPEATS = 200  # a scan that gives nothing new this often in a row has no other sizes

Scan = Callable[[Choose], Draw]  # calls a probe's scan
Group = list[Draw]  # to be tried one after another


def draws_of(scan: Scan, how_many: int, rng: np.random.Generator) -> list[Draw]:
    """Draw so many different sizes, or all that the scan has. A longer list starts with the shorter one."""
    draws: dict[str, Draw] = {}
    repeats = 0
    groups = _Drawer(scan, rng).groups()
    while len(draws) < how_many and repeats < MOST_REPEATS:
        before = len(draws)
        draws |= {draw.case_id: draw for draw in next(groups)}
        repeats = repeats + 1 if len(draws) == before else 0
    return list(draws.values())[:how_many]


class _Drawer:
    """Makes the draws of each kind, and lets the kinds take turns."""

    def __init__(self, scan: Scan, rng: np.random.Generator) -> None:
        self._scan = scan
        self._rng = rng
        # Bounds may depend on earlier draws. These are those at the lowest values, and only guide what is asked for.
        self._allowed = scan(near({})).allowed
        varying = [name for name, allowed in self._allowed.items() if len(allowed) > 1]
        self._names = sorted(varying, key=lambda name: -self._allowed[name][-1])  # the longest first

    def groups(self) -> Iterator[Group]:
        """Yield groups without end. A kind that has run out passes its turn."""
        edges = self._at_edges()
        volumes = self._of_equal_volume()
        longest = self._names[:2]
        tiles = self._with_tiles(AROUND_CORES, longest)
        tiles_the_other_way = self._with_tiles(IN_ANOTHER_ORDER, longest[::-1])
        counts = self._with_counts()
        one_round = [edges, volumes, tiles, edges, tiles_the_other_way, counts]
        for kind in one_round:
            yield next(kind, [])
        for kind in cycle([*one_round, self._at_random()]):
            yield next(kind, [])

    def _at_edges(self) -> Iterator[Group]:
        """Draws at the boundaries of tiles and of faces, and at the scan's own bounds."""
        yield [self._scan(self._ragged)]
        yield [self._scan(near({}))]
        yield [self._all_at(FACE + 1)]
        yield [self._all_at(TILE)]
        yield [self._scan(lambda name, allowed: allowed[-1])]
        for name in self._names:
            yield [self._all_at(2 * TILE, but={name: TILE + 1})]
        for value in (TILE - 1, FACE, FACE - 1, 2 * TILE + 1, TILE + FACE, TILE + FACE + 1, 2 * TILE - 1):
            yield [self._all_at(value)]

    def _ragged(self, name: str, allowed: range) -> int:
        """Choose a value that ends in a part of a tile: just past a whole one, if the bounds allow that."""
        if _is_short(allowed):
            return self._random(name, allowed)
        whole_tiles = max(1, math.ceil((allowed.start - 1) / TILE))
        value = nearest(whole_tiles * TILE + 1, allowed)
        neighbours = (value, value + allowed.step, value - allowed.step)
        return next((other for other in neighbours if other in allowed and other % TILE), value)

    def _of_equal_volume(self) -> Iterator[Group]:
        """Shapes that a cache cannot tell apart if its key is the number of values."""
        pairs = list(combinations(self._names, 2))
        pairs.sort(key=lambda pair: not self._are_sides(*pair))
        for first, second in pairs[:MOST_PAIRS]:
            first_low = max(self._allowed[first].start, 1)
            second_low = max(self._allowed[second].start, 1)
            both_low = max(first_low, second_low)
            starts = [(TILE, 2 * TILE), (FACE, TILE), (4, 8), (2 * first_low, second_low), (both_low, both_low + 1)]
            for first_value, second_value in starts:
                draw = self._all_at(TILE, but={first: first_value, second: second_value})
                if twins := self._twins(draw, first, second):
                    yield [draw, *twins]
                    break

    def _are_sides(self, first: str, second: str) -> bool:
        """Whether two sizes look like a height and a width, which are the likeliest to be mixed up."""
        return self._allowed[first] == self._allowed[second] and not _is_short(self._allowed[first])

    def _twins(self, draw: Draw, first: str, second: str) -> Group:
        """Up to two draws in which these two sizes have the same product as here, and the others are the same.

        One is the nearest, which has the two swapped if it can. The other also has another number of tiles.
        """
        first_value = draw.values.get(first, 0)
        second_value = draw.values.get(second, 0)
        if min(first_value, second_value) < 1:
            return []
        volume = first_value * second_value
        factors = [factor for factor in _factors(volume) if factor != first_value and factor in draw.allowed[first]]
        factors.sort(key=lambda factor: (factor != second_value, max(factor / first_value, first_value / factor)))

        twins: Group = []
        for factor in factors:
            has_other_tiles = _tiles(factor) * _tiles(volume // factor) != _tiles(first_value) * _tiles(second_value)
            if twins and not has_other_tiles:
                continue
            wanted = {**draw.values, first: factor, second: volume // factor}
            twin = self._scan(near(wanted))
            if twin.values == wanted:
                twins.append(twin)
                if has_other_tiles:
                    break
        return twins

    def _with_tiles(self, counts: tuple[int, ...], names: list[str]) -> Iterator[Group]:
        """Draws in which these sizes span each count of tiles, or the next that they can. The last tile is ragged."""
        for wanted in counts:
            if tiles := self._spanning(wanted, names):
                values = {name: span * TILE - (FACE - 1) for name, span in zip(names, tiles, strict=True)}
                yield [self._all_at(FACE + 1, but=values)]

    def _spanning(self, wanted: int, names: list[str]) -> tuple[int, ...]:
        """Tiles for each of one or two sizes, whose product is the least from `wanted` on. The first gets the most."""
        spans = [range(_tiles(self._allowed[name][0]), _tiles(self._allowed[name][-1]) + 1) for name in names]
        if not spans:
            return ()
        if len(spans) == 1:
            return (wanted,) if wanted in spans[0] else ()
        pairs = [(nearest(math.ceil(wanted / second), spans[0]), second) for second in spans[1][:wanted]]
        return min((pair for pair in pairs if math.prod(pair) >= wanted), key=math.prod, default=())

    def _with_counts(self) -> Iterator[Group]:
        """Draws in which sizes are themselves near a count of cores, as suits one that counts tiles or rows."""
        for wanted in AROUND_CORES:
            names = [name for name in self._names if self._allowed[name][0] <= wanted <= self._allowed[name][-1]]
            if names:
                yield [self._all_at(FACE + 1, but=dict.fromkeys(names, wanted))]

    def _at_random(self) -> Iterator[Group]:
        """Draws that depend on the seed. Every second one is followed by one of equal volume, if there is one."""
        for number in count():
            draw = self._scan(self._random)
            twins = []
            if number % 2 and len(self._names) > 1:
                first, second = self._rng.choice(len(self._names), 2, replace=False)
                twins = self._twins(draw, self._names[first], self._names[second])
            yield [draw, *twins[:1]]

    def _random(self, name: str, allowed: range) -> int:
        """Choose any value. Half of the time, each order of magnitude is as likely as the next."""
        if self._rng.random() < 0.5:
            return allowed[int(self._rng.integers(len(allowed)))]
        index = int((len(allowed) + 1) ** self._rng.random()) - 1
        return allowed[min(index, len(allowed) - 1)]

    def _all_at(self, value: int, but: Mapping[str, int] | None = None) -> Draw:
        """The draw whose sizes are nearest to this value, but for those that are given another."""

        def choose(name: str, allowed: range) -> int:
            if but and name in but:
                return nearest(but[name], allowed)
            return self._random(name, allowed) if _is_short(allowed) else nearest(value, allowed)

        return self._scan(choose)


def _is_short(allowed: range) -> bool:
    """Whether a size stays within one face, as a stride or a batch does. It has no boundaries, so the seed picks it."""
    return allowed[-1] < FACE


def _tiles(size: int) -> int:
    return max(1, math.ceil(size / TILE))


def _factors(number: int) -> list[int]:
    """The numbers that divide this one, in rising order. Of a vast number, only those at the two ends."""
    small = [factor for factor in range(1, min(math.isqrt(number), 2**16) + 1) if number % factor == 0]
    return sorted({*small, *(number // factor for factor in small)})
