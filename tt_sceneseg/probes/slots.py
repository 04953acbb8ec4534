"""A probe file's kernel in the model, against the model without it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Case, Context, Trial, Verdicts
from tt_sceneseg.contract.promise import Number, variant
from tt_sceneseg.errors import InputError
from tt_sceneseg.probes import blocks, network
from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.tt.slots import LAYERS_OF, Fill, Site, slots_of


def in_model(
    context: Context,
    slots: Mapping[str, Fill],
    *,
    block_rel_err: Number = blocks.LIMIT,
    network_rel_err: Number = network.LIMIT,
    changed_pixels: Number = network.MAX_CHANGED,
) -> Iterator[Case]:
    """A `blocks_` case for each block that has one of the slots, and the `network_` cases that run such a block."""
    if not slots or set(slots) - set(LAYERS_OF):
        raise InputError(f"the slots are {', '.join(LAYERS_OF)}, not {', '.join(map(repr, slots)) or 'none'}")
    reached = [block for block in BLOCKS if slots_of(block) & set(slots)]

    class Filling(Case):
        """`stock` is the model as it ships, with its own fused kernels."""

        model: Callable[..., Callable]
        sites_filled = 0

        def without(self, backend: Backend) -> Callable:
            return self.model()

        def within(self, backend: Backend) -> Callable:
            self.sites_filled = 0
            return self.model(slots={name: self._counting(fill) for name, fill in slots.items()})

        def _counting(self, fill: Fill) -> Fill:
            def counted(backend: Backend, site: Site) -> Callable | None:
                step = fill(backend, site)
                self.sites_filled += step is not None
                return step

            return counted

        def columns(self, trial: Trial) -> dict[str, Any]:
            return super().columns(trial) | {"sites_filled": self.sites_filled * (trial.variant == "kernel")}

    class InBlock(Filling, blocks.OneBlock):
        stock = variant(max_rel_err=blocks.LIMIT, has_kernels=True)(Filling.without)
        kernel = variant(max_rel_err=block_rel_err)(Filling.within)

    class InFront(Filling, network.Front):
        stock = variant(max_rel_err=network.LIMIT, has_kernels=True)(Filling.without)
        kernel = variant(max_rel_err=network_rel_err)(Filling.within)

    class InWhole(InFront, network.Whole):
        max_changed = changed_pixels

        def checks(self, trial: Trial) -> Verdicts:
            yield from super().checks(trial)
            if trial.variant == "kernel":
                yield "slots", None if self.sites_filled else "every site was left as it is, so nothing was tested"

    named: list[tuple[str, Case]] = [("blocks", InBlock(context, block)) for block in reached]
    named += [("network", each) for each in network.sized(context, InFront, InWhole) if reached[0] in each.blocks]
    for prefix, case in named:
        case.id, case.smallest = f"{prefix}_{case.id}", False
        yield case
