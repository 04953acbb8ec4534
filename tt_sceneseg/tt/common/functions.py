"""The forms of GELU and SiLU that our kernels have. activation.h is their C++, and docs/precision.md their method."""

from typing import Any, NamedTuple

import torch

from tt_sceneseg.backends.torch_cpu import ACTIVATIONS
from tt_sceneseg.hardware.formats import Function

EXACT_FORMS = [None, "gelu", "silu", "sigmoid"]  # as `Form` in activation.h numbers them
POLYNOMIAL_FORM = len(EXACT_FORMS)

# These rank the forms for `tune`. A coefficient takes a load and a multiply-add.
EXACT_CYCLES = {None: 0, "gelu": 2850, "silu": 1300, "sigmoid": 1250}  # for a tile
TILE_VECTORS = 32
OTHER_INSTRUCTIONS = 6


class Polynomial(NamedTuple):
    """Stands for max(x, 0) - a p(a)^4, where a = min(|x|, limit)."""

    limit: float
    coefficients: tuple[float, ...]  # of p, from the highest power


# benchmarks/fit_functions.py fits these.
POLYNOMIALS = {
    ("gelu", "linear"): Polynomial(4.0, (-0.2102241, 0.8408964)),
    ("gelu", "cubic"): Polynomial(4.5, (0.008996483, -0.04286785, -0.1761393, 0.8408964)),
    ("gelu", "quintic"): Polynomial(4.5, (-0.0006555717, 0.004162491, 0.004733286, -0.05005758, -0.1679375, 0.8408964)),
    ("silu", "linear"): Polynomial(7.0, (-0.1201281, 0.8408964)),
    ("silu", "cubic"): Polynomial(10.0, (0.0003487636, 0.0009585749, -0.1285518, 0.8408964)),
    ("silu", "quintic"): Polynomial(11.5, (2.281728e-05, -6.887926e-4, 0.00706425, -0.02203117, -0.1055184, 0.8408964)),
}


class Activation(NamedTuple):
    """A layer's activation, in the form that its plan gives it."""

    name: str | None
    function: Function = "exact"

    @property
    def _polynomial(self) -> Polynomial | None:
        return POLYNOMIALS.get((self.name or "", self.function))

    @property
    def cycles(self) -> float:
        """Roughly what the vector unit takes for one tile."""
        if not self._polynomial:
            return EXACT_CYCLES[self.name]
        return TILE_VECTORS * (OTHER_INSTRUCTIONS + 2 * len(self._polynomial.coefficients))

    @property
    def constants(self) -> dict[str, Any]:
        """What activation.h needs among a program's constants."""
        form = POLYNOMIAL_FORM if self._polynomial else EXACT_FORMS.index(self.name)
        limit, coefficients = self._polynomial or Polynomial(0, (0.5,))  # the C++ needs some, even if it uses none
        return {"ACTIVATION": form, "ACTIVATION_LIMIT": limit, "ACTIVATION_COEFFICIENTS": coefficients}

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if not self._polynomial:
            return ACTIVATIONS[self.name](x) if self.name else x
        limit, (highest, *others) = self._polynomial
        magnitude = x.abs().clamp_(max=limit)
        p = torch.full_like(x, highest)
        for coefficient in others:
            p.mul_(magnitude).add_(coefficient)
        return x.clamp(min=0).sub_(p.square_().square_().mul_(magnitude))
