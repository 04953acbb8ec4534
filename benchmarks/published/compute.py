"""The examples that compute on one core, on tensors that lie in its L1."""

from functools import partial

from published.timing import Timing, kernel, tiles_on_one_core
from tt_sceneseg.program.program import Buffer, Program

SIDE = 16  # of a matmul's output, in tiles
SUMMED_TILES = 64
ALL_FACES, TOP_FACES, FIRST_FACE = 4, 1, 0  # the API's VectorMode


def shards(dtype, *names):
    return {name: Buffer(dtype, unpack="source", tensor=name) for name in names}


def rsqrt(faces, vectors_a_face, backend, repeats):
    program = Program(
        compute=kernel("rsqrt_compute"),
        buffers=shards("bfloat16", "x", "y"),
        constants={"FACES": faces, "VECTORS_A_FACE": vectors_a_face},
        dest="bfloat16",
    )
    program.launch([repeats], x=tiles_on_one_core(backend, 1), y=tiles_on_one_core(backend, 1))


def matmul(depth, height, width, backend, repeats):
    """Multiply in blocks of `height` by `width` output tiles."""
    program = Program(
        compute=kernel("matmul_compute"),
        buffers=shards("bfloat16", "a", "b", "y"),
        constants={"SIDE": SIDE, "DEPTH": depth, "HEIGHT": height, "WIDTH": width},
        fidelity="HiFi2",
        dest="bfloat16",
    )
    a, b, y = (tiles_on_one_core(backend, count) for count in (SIDE * depth, SIDE * depth, SIDE * SIDE))
    program.launch([repeats], a=a, b=b, y=y)


def running_sum(place, backend, repeats):
    program = Program(
        compute=kernel("running_sum_compute"),
        buffers=shards("float32", "x", "y"),
        constants={"TILES": SUMMED_TILES, "PLACE": place},
    )
    x = tiles_on_one_core(backend, SUMMED_TILES, "float32")
    program.launch([repeats], x=x, y=tiles_on_one_core(backend, 1, "float32"))


_scope = partial(Timing, "sfpu_tile_scope", "2,000 times rsqrt", repeats=2000)
_shallow = partial(Timing, "matmul_output_subblock", "100 times 16 x 1 x 16 tiles", repeats=100)
_deep = partial(Timing, "matmul_output_subblock", "20 times 16 x 4 x 16 tiles", repeats=20)
_sum = partial(Timing, "eltwise_l1_vs_dest_accumulate", "100 times 64 tiles", repeats=100)
TIMINGS = [
    _scope("32 vectors", 1591.2, partial(rsqrt, ALL_FACES, 8)),
    _scope("16 vectors", 804.2, partial(rsqrt, TOP_FACES, 8)),
    _scope("8 vectors", 401.6, partial(rsqrt, FIRST_FACE, 8)),
    _scope("4 vectors", 218.0, partial(rsqrt, TOP_FACES, 2)),
    _shallow("blocks of 1 x 1", 1041.241, partial(matmul, 1, 1, 1)),
    _shallow("blocks of 2 x 2", 742.847, partial(matmul, 1, 2, 2)),
    _shallow("blocks of 2 x 4", 714.669, partial(matmul, 1, 2, 4)),
    _deep("blocks of 1 x 1", 584.76, partial(matmul, 4, 1, 1)),
    _deep("blocks of 2 x 4", 533.08, partial(matmul, 4, 2, 4)),
    _sum("the sum is unpacked again", 975.683, partial(running_sum, 0)),
    _sum("the packer adds", 191.807, partial(running_sum, 1)),
    _sum("the registers keep the sum", 92.151, partial(running_sum, 2)),
]
