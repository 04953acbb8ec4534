"""A phasing is the list of phases by which a user says which blocks run where and when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from tt_sceneseg.system.errors import InputError


@dataclass(frozen=True)
class Stage:
    """Blocks that run on one place. The grid is cut into as many bands of rows as the phasing has places."""

    blocks: Sequence[str]
    place: int = 0
    name: str | None = None


@dataclass(frozen=True)
class Phase:
    """Stages that may run once every earlier phase has. A block's name, or a list of names, stands for a stage."""

    stages: Sequence["Stage | str | Sequence[str]"]
    name: str | None = None


# An item that is not a Phase stands for a phase with that one stage.
Phasing = Sequence[Phase | Stage | str | Sequence[str]]


@dataclass(frozen=True)
class Placement:
    """When and where a block runs."""

    order: int  # of its phase, among the phases that compute
    phase_name: str
    stage_name: str
    place: int


def place_blocks(phasing: Phasing | None, blocks: Sequence[str]) -> dict[str, Placement]:
    """Returns each block's placement, or raises InputError unless the phasing names each block exactly once.

    With no phasing, each block is a phase.
    """
    placements: dict[str, Placement] = {}
    for stage, placement in _stages_of(blocks if phasing is None else phasing):
        stage_name = placement.stage_name
        if stage.place < 0:
            raise InputError(f"stage {stage_name} has place {stage.place}; places count from 0")
        for name in _as_list(stage.blocks):
            if name not in blocks:
                known = ", ".join(blocks)
                raise InputError(f"stage {stage_name} names the unknown block {name!r}; the graph has {known}")
            if name in placements:
                raise InputError(f"block {name!r} is in two stages, {placements[name].stage_name} and {stage_name}")
            placements[name] = placement
    for name in blocks:
        if name not in placements:
            raise InputError(f"block {name!r} is in no stage")
    return placements


def _stages_of(phasing: Phasing) -> Iterator[tuple[Stage, Placement]]:
    """Yields every stage with its placement. It spells out the short forms, and makes up the missing names."""
    stage_numbers = count()
    for order, item in enumerate(phasing):
        phase = item if isinstance(item, Phase) else Phase([item])
        phase_name = phase.name or f"phase{order}"
        for member in _as_list(phase.stages):
            stage = member if isinstance(member, Stage) else Stage(member)
            stage_number = next(stage_numbers)
            stage_name = stage.name or f"stage{stage_number}"
            yield stage, Placement(order, phase_name, stage_name, stage.place)


def _as_list(items: Sequence) -> Sequence:
    """Takes a bare name for a list of that one name."""
    return [items] if isinstance(items, str) else items
