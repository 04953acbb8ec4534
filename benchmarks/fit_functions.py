"""Fits the cheap forms of GELU and SiLU, and prints the table of `tt_sceneseg/tt/common/functions.py`."""

import numpy as np
from scipy import optimize, special

DEGREES = {"linear": 1, "cubic": 3, "quintic": 5}
# Each function is max(x, 0) - a * tail(a), where a = |x|.
TAILS = {"gelu": lambda a: special.ndtr(-a), "silu": lambda a: special.expit(-a)}
AT_ZERO = 0.5**0.25  # so that the slope at zero is exact, and small inputs keep their relative precision
MAGNITUDES = np.linspace(0, 24, 1201)
LIMITS = np.arange(2.5, 16, 0.5)  # bfloat16 holds each


def coefficients_of(free, limit):
    """The polynomial is zero at the limit, so that all larger inputs give exactly max(x, 0)."""
    return np.polymul([-1 / limit, 1], [*free, AT_ZERO])


def errors(free, limit, tail):
    clipped = np.minimum(MAGNITUDES, limit)
    return clipped * np.polyval(coefficients_of(free, limit), clipped) ** 4 - MAGNITUDES * tail(MAGNITUDES)


def fitted(degree, limit, tail):
    """Give the largest error and the coefficients. Ever higher powers of the errors approach the largest."""
    free = np.zeros(degree - 1)
    for power in (1, 2, 4, 8) if len(free) else ():
        scale = np.abs(errors(free, limit, tail)).max()

        def powers(free, scale=scale, power=power):
            return (errors(free, limit, tail) / scale) ** power

        free = optimize.least_squares(powers, free, x_scale="jac").x
    return np.abs(errors(free, limit, tail)).max(), limit, coefficients_of(free, limit)


if __name__ == "__main__":
    for activation, tail in TAILS.items():
        for name, degree in DEGREES.items():
            error, limit, coefficients = min((fitted(degree, limit, tail) for limit in LIMITS), key=lambda fit: fit[0])
            listed = ", ".join(f"{coefficient:.7g}" for coefficient in coefficients)
            print(f'    ("{activation}", "{name}"): Polynomial({limit}, ({listed})),  # within {error:.1e}')
