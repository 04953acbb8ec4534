"""Real kernels that one check each is there to catch, small enough for wolfpine."""

import numpy as np

from tt_sceneseg.hardware import tensix
from tt_sceneseg.probes import Input, empty, variant
from tt_sceneseg.selftest.edits import with_edit
from tt_sceneseg.selftest.racy_kernels import FLUSH, NEGATE, READ, READ_BARRIER, WRITE, Negate

WORDS = "((volatile uint32_t*)get_write_ptr(cb::in))"


class Faulty(Negate):
    def program(self):
        program = super().program()
        program.constants = {"TILES": 1, "BYTES": 2048}
        return program

    def inputs(self, rng):
        return [Input(rng.standard_normal((1, 1, 7, 32)), "bfloat16")]


class TwoPrograms(Faulty):
    expensive = True

    def kernel(self, backend):
        once = super().kernel(backend)
        return lambda x: (once(x), once(x))[1]


class Mispredicted(Faulty):
    """It flips the last bit of one value: well within its limit, and not what was predicted."""

    expensive = True

    def predict(self, x):
        return tensix.matmul(x[0, 0], -np.eye(32))[None, None]

    @variant(max_rel_err=0.1, predicted=True)
    def kernel(self, backend):
        program = with_edit(self.program(), READ_BARRIER, f"{READ_BARRIER} {WORDS}[0] ^= 1;")
        return lambda x: program.launch(x=x, y=empty(x.device(), x.shape, "bfloat16"))


class Brief(Faulty):
    expensive = True


def cases(context):
    past_the_end = WRITE.replace("(tile)", "(tile + 8)")
    return [
        Brief("right", []),
        Brief("races", NEGATE["no read barrier"]),
        Faulty("padding", [(READ_BARRIER, f"{READ_BARRIER} {WORDS}[0] |= {WORDS}[511];")]),
        Faulty("neighbours", [(FLUSH, past_the_end + FLUSH)]),
        TwoPrograms("programs", []),
        Mispredicted("prediction", []),
        Brief("unbuildable", [("#include", "void watch();\n#include")]),
        Brief("unfollowed", [(READ, f"noc_async_read_set_trid(0); {READ}")]),
    ]
