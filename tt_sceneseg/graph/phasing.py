"""How a user says which blocks run where and when."""

from collections.abc import Sequence
from dataclasses import dataclass

from tt_sceneseg.system.errors import InputError


@dataclass(frozen=True)
class Stage:
    """Blocks that run on one place. The grid is cut into as many bands of rows as the plan has places."""

    blocks: Sequence[str]
    place: int = 0
    name: str | None = None


@dataclass(frozen=True)
class Phase:
    """Stages that may run once every earlier phase has."""

    stages: Sequence["Stage | str | Sequence[str]"]
    name: str | None = None


Phasing = Sequence[Phase | Stage | str | Sequence[str]]


@dataclass(frozen=True)
class Slot:
    order: int  # of the phase among those that compute
    phase: str
    stage: str
    place: int


def slots(plan: Phasing | None, blocks: Sequence[str]) -> dict[str, Slot]:
    """Each block's slot. A bare stage, block name or list of names is a phase; with no plan, each block is."""
    found: dict[str, Slot] = {}
    stages = 0
    for order, item in enumerate(blocks if plan is None else plan):
        phase = item if isinstance(item, Phase) else Phase([item])
        for member in _listed(phase.stages):
            stage = member if isinstance(member, Stage) else Stage(member)
            slot = Slot(order, phase.name or f"phase{order}", stage.name or f"stage{stages}", stage.place)
            stages += 1
            if stage.place < 0:
                raise InputError(f"stage {slot.stage} has place {stage.place}; places count from 0")
            for name in _listed(stage.blocks):
                if name not in blocks:
                    raise InputError(
                        f"stage {slot.stage} names the unknown block {name!r}; the graph has {', '.join(blocks)}"
                    )
                if name in found:
                    raise InputError(f"block {name!r} is in two stages, {found[name].stage} and {slot.stage}")
                found[name] = slot
    if missing := [name for name in blocks if name not in found]:
        raise InputError(f"block {missing[0]!r} is in no stage")
    return found


def _listed(items: Sequence) -> Sequence:
    return [items] if isinstance(items, str) else items
