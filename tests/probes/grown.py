"""A probe of the SE kernel. With GROWN set it is still right, but reads its input or multiplies its tiles twice."""

import os

from tt_sceneseg.probes import se, variant
from tt_sceneseg.selftest.edits import edited

PRODUCT = "matmul_tiles(cb::terms, cb::weights, first_term + k, first_weight + k * WIDTH + n, n);"
# By case: a piece of the C++, and what replaces it.
EDITS = {
    "reads": (
        "tile < TILES; ++tile) {\n        const uint64_t from",
        "tile < TILES; ++tile) for (int n = 2; n--;) { auto from",
    ),
    "products": (PRODUCT, PRODUCT + PRODUCT.replace(", n);", ", 3 + n);")),
}


class Grown(se.RandomSE):
    stock = None
    plain = None
    exact = None

    @variant(max_abs_err=2e-3, expensive=True)
    def kernel(self, backend):
        kernel = super().kernel(backend)
        return edited(kernel, *EDITS[self.id]) if "GROWN" in os.environ else kernel


def cases(context):
    for name in EDITS:
        case = Grown(context, 96, 4)
        case.id = name
        case.smallest = False
        yield case
