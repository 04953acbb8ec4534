"""A probe of real kernels, each with a fault that one check is there to catch. They are small enough for wolfpine."""

import numpy as np

from tt_sceneseg.hardware import tensix
from tt_sceneseg.probes import Input, empty, variant
from tt_sceneseg.selftest.edits import with_edit
from tt_sceneseg.selftest.racy_kernels import FLUSH, NEGATE, READ, READ_BARRIER, WRITE, Negate

WORDS = "((volatile uint32_t*)get_write_ptr(cb::in))"  # of the tile that the reader has just read


class Faulty(Negate):
    """Negates one tile that has 7 real rows, with these edits to the C++."""

    def program(self):
        program = super().program()
        program.constants = {"TILES": 1, "BYTES": 2048}
        return program

    def inputs(self, rng):
        return [Input(rng.standard_normal((1, 1, 7, 32)), "bfloat16")]


class TwoPrograms(Faulty):
    """Launches its program twice, and promises one launch."""

    expensive = True

    def kernel(self, backend):
        once = super().kernel(backend)

        def twice(x):
            _first_output = once(x)
            return once(x)

        return twice


class Mispredicted(Faulty):
    """Flips the last bit of one value. That is well within its limit, and is not what was predicted."""

    expensive = True

    def predict(self, x):
        return tensix.matmul(x[0, 0], -np.eye(32))[None, None]

    @variant(max_rel_err=0.1, predicted=True)
    def kernel(self, backend):
        program = with_edit(self.program(), READ_BARRIER, f"{READ_BARRIER} {WORDS}[0] ^= 1;")
        return lambda x: program.launch(x=x, y=empty(x.device(), x.shape, "bfloat16"))


class Brief(Faulty):
    """Gets only the checks that need few calls."""

    expensive = True


def cases(context):
    mix_in_padding = f"{WORDS}[0] |= {WORDS}[511];"
    write_past_the_end = WRITE.replace("(tile)", "(tile + 8)")
    return [
        Brief("right", []),
        Brief("races", NEGATE["no read barrier"]),
        Faulty("padding", [(READ_BARRIER, f"{READ_BARRIER} {mix_in_padding}")]),
        Faulty("neighbours", [(FLUSH, write_past_the_end + FLUSH)]),
        TwoPrograms("programs", []),
        Mispredicted("prediction", []),
        Brief("unbuildable", [("#include", "void watch();\n#include")]),  # clashes with a name of the inspected build
        Brief("unfollowed", [(READ, f"auto* word = {WORDS}; while (*word != *word); {READ}")]),  # it polls
    ]
