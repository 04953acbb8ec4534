"""Defines the target that is a real card."""

import os
import warnings
from dataclasses import replace
from typing import Any

from tt_sceneseg.hardware import card, card_setup, ttnn_release
from tt_sceneseg.hardware.target.base import Pace, Target
from tt_sceneseg.hardware.target.with_ttnn import SIMULATOR, Tensix
from tt_sceneseg.system.errors import InputError

PREDICTION_GATE = "TT_SCENESEG_GATE_PREDICTION"
MHZ_PER_GHZ = 1000


class Card(Tensix):
    """One chip on the PCI bus. Once it is located, its address opens, locks, describes and resets it."""

    name = "card"
    pace = Pace(quick_below=1e6, slow_above=1e8, samples=15, samples_if_slow=5, warm_up=1)
    time_source = "device"
    operation_timeout_s = 10
    has_triage = True
    default_reset = "tt-smi -r {address} --eth_train_skip"  # A bare -r would reset every card in the machine.
    rival_variables = (SIMULATOR,)

    @property
    def lock_name(self) -> str:
        return f"card-{self.address}"

    @property
    def gates_prediction(self) -> bool:
        return os.environ.get(PREDICTION_GATE) == "1"

    def located(self) -> Target:
        """Returns the target with the address of card `index`, or raises InputError if that card is not to be had."""
        allowed = card.allowed()
        if self.index in allowed:
            return replace(self, address=allowed[self.index])
        if self.index == 0 and allowed and card.VISIBLE in os.environ:
            # A scheduler's job cannot know its card's number, so the default stands for the first that it was given.
            number, address = next(iter(allowed.items()))
            warnings.warn(f"{card.VISIBLE} hides card 0, so card {number} ({address}) is used", stacklevel=1)
            return replace(self, index=number, address=address)
        raise InputError(f"backend card: {self._why_not_to_be_had(allowed)}")

    def _why_not_to_be_had(self, allowed: dict[int, str]) -> str:
        node = card.DEVICES / str(self.index)
        present = card.addresses()
        if self.index in present:
            cause = f"is hidden by {card.VISIBLE}"
        elif node.exists():
            cause = "has no entry in /sys"
        else:
            cause = "does not exist"
        if not present:
            return f"{node} {cause}; is the tenstorrent driver loaded?"
        numbers = ", ".join(map(str, allowed))
        return f"{node} {cause}; the cards to be had are: {numbers or 'none'}"

    def needs(self) -> list[card_setup.Need]:
        """Returns everything that a night on this card needs of the host, whether it is met or not."""
        return list(card_setup.needs(self.address, self.reset_command()))

    def require_device(self) -> None:
        """Raises InputError for the vital needs that are not met, and warns of the others."""
        unmet = [need for need in self.needs() if not need.met]
        faults = [str(need) for need in unmet if need.vital]
        if faults:
            raise InputError(f"card {self.index} is not set up: {'; '.join(faults)}")
        super().require_device()
        for need in unmet:
            warnings.warn(str(need), stacklevel=1)

    def ticks_per_unit(self) -> float:
        clock_mhz = card.clock_mhz(self.address)
        if not clock_mhz:
            raise RuntimeError("the driver does not give the card's clock, so its ticks cannot be turned into time")
        return clock_mhz / MHZ_PER_GHZ

    def ttnn_defaults(self) -> dict[str, str]:
        defaults = super().ttnn_defaults()
        descriptor = ttnn_release.single_chip_descriptor() if card.is_p300(self.address) else None
        if descriptor:
            defaults["TT_MESH_GRAPH_DESC_PATH"] = str(descriptor)
        return defaults

    def selection(self) -> dict[str, str]:
        return {card.VISIBLE: self.address}

    def identity(self) -> dict[str, Any]:
        return card.describe(self.address)

    def holders(self) -> list[card.Holder]:
        return card.holders(self.address)
