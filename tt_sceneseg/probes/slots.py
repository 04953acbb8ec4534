"""A probe file's kernel in the model, against the model without it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Case, Trial, Verdicts
from tt_sceneseg.contract.promise import Number, variant
from tt_sceneseg.probes import blocks, network
from tt_sceneseg.probes.context import Context
from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.slots import LAYERS_OF, Fill, Site, slots_of

ACCURATE_LIMITS: tuple[Number, ...] = blocks.LIMIT, network.LIMIT, network.MAX_CHANGED
FAST_LIMITS: tuple[Number, ...] = blocks.FAST_LIMIT, network.FAST_LIMIT, network.FAST_CHANGED


def in_model(
    context: Context,
    slots: Mapping[str, Fill],
    *,
    block_rel_err: Number | None = None,
    network_rel_err: Number | None = None,
    changed_pixels: Number | None = None,
    preset: str | Path = "accurate",
) -> Iterator[Case]:
    """A `blocks_` case for each block that has one of the slots, and the `network_` cases that run such a block."""
    of_block, of_network, of_pixels = ACCURATE_LIMITS if preset == "accurate" else FAST_LIMITS
    if not slots or set(slots) - set(LAYERS_OF):
        raise InputError(f"the slots are {', '.join(LAYERS_OF)}, not {', '.join(map(repr, slots)) or 'none'}")
    reached = [block for block in BLOCKS if slots_of(block) & set(slots)]

    class Filling(Case):
        """`stock` is the model as it ships, with its own fused kernels."""

        model: Callable[..., Callable]
        sites_filled = 0

        def without(self, backend: Backend) -> Callable:
            return self.model(preset=preset)

        def within(self, backend: Backend) -> Callable:
            self.sites_filled = 0
            return self.model(preset=preset, slots={name: self._counting(fill) for name, fill in slots.items()})

        def _counting(self, fill: Fill) -> Fill:
            def counted(backend: Backend, site: Site) -> Callable | None:
                step = fill(backend, site)
                self.sites_filled += step is not None
                return step

            return counted

        def columns(self, trial: Trial) -> dict[str, Any]:
            return super().columns(trial) | {"sites_filled": self.sites_filled * (trial.variant == "kernel")}

    class InBlock(Filling, blocks.OneBlock):
        stock = variant(max_rel_err=of_block, has_kernels=True)(Filling.without)
        kernel = variant(max_rel_err=of_block if block_rel_err is None else block_rel_err)(Filling.within)

    class InFront(Filling, network.Front):
        stock = variant(max_rel_err=of_network, has_kernels=True)(Filling.without)
        kernel = variant(max_rel_err=of_network if network_rel_err is None else network_rel_err)(Filling.within)

    class InWhole(InFront, network.Whole):
        max_changed = of_pixels if changed_pixels is None else changed_pixels

        def checks(self, trial: Trial) -> Verdicts:
            yield from super().checks(trial)
            if trial.variant == "kernel":
                yield "slots", None if self.sites_filled else "every site was left as it is, so nothing was tested"

    named: list[tuple[str, Case]] = [("blocks", InBlock(context, block)) for block in reached]
    named += [("network", each) for each in network.sized(context, InFront, InWhole) if reached[0] in each.blocks]
    for prefix, case in named:
        case.id, case.smallest = f"{prefix}_{case.id}", False
        yield case
