"""Call a probe's `scan(context, size)`, for the sizes that a run draws or names."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tt_sceneseg.contract.case import Case
from tt_sceneseg.contract.context import BaseContext
from tt_sceneseg.contract.sizes import SCAN, Choose, Draw, Size, near
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.worker.drawing import draws_of

ScanFunction = Callable[[Any, Size], Case]


class Scanned(NamedTuple):
    """What one call of a scan drew, and the case that it returned."""

    draw: Draw
    case: Case


def drawn_cases(scan: ScanFunction, context: BaseContext, how_many: int) -> list[Scanned]:
    """The scan's cases at the first so many sizes for the run's seed."""
    draws = draws_of(lambda choose: _call(scan, context, choose).draw, how_many, context.rng(SCAN))
    return [Scanned(draw, case_at(scan, context, draw.values)) for draw in draws]


def case_near(scan: ScanFunction, context: BaseContext, values: Mapping[str, int]) -> Scanned:
    """The scan's case at the sizes that are nearest to these."""
    return _call(scan, context, near(values))


def case_at(scan: ScanFunction, context: BaseContext, values: Mapping[str, int]) -> Case:
    """The scan's case at sizes that it has drawn before."""
    draw, case = case_near(scan, context, values)
    if draw.values != values:
        raise InputError(f"scan(context, size) drew {dict(values)} before, and now allows only {draw}")
    return case


def _call(scan: ScanFunction, context: BaseContext, choose: Choose) -> Scanned:
    """Call the scan once. Whatever goes wrong becomes an error that names the sizes drawn until then."""
    size = Size(choose)
    try:
        case = scan(context, size)
        if not isinstance(case, Case):
            raise InputError(f"it must return one Case, not {type(case).__name__}")
    except Exception as error:
        drawn = f" at {size.draw}" if size.draw.values else ""
        what = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"scan(context, size) failed{drawn}: {what}") from error
    if not hasattr(case, "id"):  # its inputs are seeded by its id
        object.__setattr__(case, "id", size.draw.case_id)  # which also works on a frozen dataclass
    return Scanned(size.draw, case)
