"""Makes the cases that hold the model with a probe file's kernel in it to the model without it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Verdicts
from tt_sceneseg.contract.promise import Number
from tt_sceneseg.probes import Case, Context, Trial, blocks, network, variant
from tt_sceneseg.reference.config import BLOCKS
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.slots import LAYERS_OF, Fill, Site, slots_of


class Limits(NamedTuple):
    """What a form of the model is held to."""

    block: Number  # the error of one block, as a fraction of its output's range
    network: Number  # the same, of the blocks end to end
    changed_pixels: Number  # the fraction of the pixels that change class


ACCURATE_LIMITS = Limits(blocks.LIMIT, network.LIMIT, network.MAX_CHANGED)
FAST_LIMITS = Limits(blocks.FAST_LIMIT, network.FAST_LIMIT, network.FAST_CHANGED)


def in_model(
    context: Context,
    slots: Mapping[str, Fill],
    *,
    block_rel_err: Number | None = None,
    network_rel_err: Number | None = None,
    changed_pixels: Number | None = None,
    preset: str | Path = "accurate",
) -> Iterator[Case]:
    """Give a `blocks_` case for each block that has one of the slots, and the `network_` cases that run such a block.

    `stock` is the model as it ships, with its own fused kernels. `kernel` is the model with the slots filled. The
    three limits replace the usual ones of the preset.
    """
    if not slots or set(slots) - set(LAYERS_OF):
        given = ", ".join(map(repr, slots)) or "none"
        raise InputError(f"the slots are {', '.join(LAYERS_OF)}, not {given}")
    context.ask_for_weights()
    usual = ACCURATE_LIMITS if preset == "accurate" else FAST_LIMITS
    chosen = Limits(
        usual.block if block_rel_err is None else block_rel_err,
        usual.network if network_rel_err is None else network_rel_err,
        usual.changed_pixels if changed_pixels is None else changed_pixels,
    )

    # A promise belongs to a class, so the classes are made here, where the limits are known.
    class InBlock(_Filling, blocks.OneBlock):
        stock = variant(max_rel_err=usual.block, has_kernels=True)(_Filling.as_shipped)
        kernel = variant(max_rel_err=chosen.block)(_Filling.filled)

    class InFront(_Filling, network.Front):
        stock = variant(max_rel_err=usual.network, has_kernels=True)(_Filling.as_shipped)
        kernel = variant(max_rel_err=chosen.network)(_Filling.filled)

    class InWhole(InFront, network.Whole):
        max_changed = chosen.changed_pixels

        def checks(self, trial: Trial) -> Verdicts:
            yield from super().checks(trial)
            if trial.variant == "kernel":
                yield "slots", None if self.sites_filled else "every site was left as it is, so nothing was tested"

    blocks_with_slot = [block for block in BLOCKS if slots_of(block) & set(slots)]
    for block in blocks_with_slot:
        yield InBlock(context, block).set_up("blocks", slots, preset)
    for case in network.sized(context, InFront, InWhole):
        if blocks_with_slot[0] in case.blocks:
            yield case.set_up("network", slots, preset)


class _Filling(Case):
    """Put before a case of `blocks` or `network`, this builds its model with the user's functions, or without."""

    model: Callable[..., Callable]  # comes from that case
    sites_filled = 0

    def set_up(self, prefix: str, slots: Mapping[str, Fill], preset: str | Path) -> Case:
        """Make this one of the probe file's cases. None of them is among that probe's smallest."""
        self.id = f"{prefix}_{self.id}"
        self.smallest = False
        self._slots = slots
        self._preset = preset
        return self

    def as_shipped(self, backend: Backend) -> Callable:
        return self.model(preset=self._preset)

    def filled(self, backend: Backend) -> Callable:
        self.sites_filled = 0
        counting_slots = {name: self._counting(fill) for name, fill in self._slots.items()}
        return self.model(preset=self._preset, slots=counting_slots)

    def _counting(self, fill: Fill) -> Fill:
        """Wrap a user's function, to count the sites that it does not leave as they are."""

        def counted(backend: Backend, site: Site) -> Callable | None:
            replacement = fill(backend, site)
            if replacement is not None:
                self.sites_filled += 1
            return replacement

        return counted

    def columns(self, trial: Trial) -> dict[str, Any]:
        sites_filled = self.sites_filled if trial.variant == "kernel" else 0
        return super().columns(trial) | {"sites_filled": sites_filled}
