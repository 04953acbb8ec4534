"""The examples whose time goes to the NoC and to DRAM."""

from functools import partial

from published.timing import Timing, kernel, tiles
from tt_sceneseg.program.program import Buffer, Program


def relu(tile_count, cores, block, depth, backend, _repeats):
    """Stream tiles from DRAM through ReLU and back, with a barrier for each block, and `depth` blocks in a buffer."""
    program = Program(
        kernel("stream_reader"),
        kernel("relu_compute"),
        kernel("stream_writer"),
        buffers={name: Buffer("bfloat16", depth * block) for name in ("in", "out")},
        constants={"BLOCK": block},
        cores=cores,
        dest="bfloat16",
    )
    each = tile_count // cores
    first_tiles = [core * each for core in range(cores)]
    program.launch([first_tiles, each, first_tiles, each], x=tiles(backend, tile_count), y=tiles(backend, tile_count))


def sum_of_a_shared_stream(multicasts, backend, _repeats):
    """Have each of 11 x 2 cores add up the same 19 chunks of 64 tiles."""
    cores, chunk, tile_count = 22, 64, 19 * 64
    program = Program(
        kernel("shared_stream_reader" if multicasts else "stream_reader"),
        kernel("stream_sum_compute"),
        kernel("stream_writer"),
        buffers={"in": Buffer("bfloat16", 2 * chunk), "out": Buffer("bfloat16", 1)},
        constants={"BLOCK": chunk},
        cores=cores,
        semaphores=2,
        fidelity="HiFi2",
    )
    program.launch([0, tile_count, list(range(cores)), 1], x=tiles(backend, tile_count), y=tiles(backend, cores))


def operands_of_a_matmul(multicasts, backend, _repeats):
    """Bring each of 8 x 8 cores 4 tiles that its row has in common, and 16 that its column has."""
    side, of_a_row, of_a_column, written = 8, 4, 16, 3
    program = Program(
        reader=kernel("operands_reader"),
        writer=kernel("operands_writer"),
        buffers={"a": Buffer("bfloat16", of_a_row), "b": Buffer("bfloat16", of_a_column)},
        constants={"SIDE": side, "A_TILES": of_a_row, "B_TILES": of_a_column, "MULTICASTS": multicasts},
        cores=side * side,
        columns=side,
        semaphores=4,
    )
    a = tiles(backend, side * of_a_row)
    b = tiles(backend, side * of_a_column)
    program.launch(a=a, b=b, y=tiles(backend, side * side * written))


def _buffering():
    published = [(256, 1, 118.883, 40.361), (4096, 8, 238.575, 86.108), (4096, 32, 66.587, 43.079)]
    for tile_count, cores, single, double in [*published, (4096, 64, 44.143, 40.994)]:
        timing = partial(Timing, "double_buffer", f"{tile_count} tiles on {cores} of the cores")
        yield timing("single buffers, 1 tile a barrier", single, partial(relu, tile_count, cores, 1, 1))
        yield timing("double buffers, 4 tiles a barrier", double, partial(relu, tile_count, cores, 4, 2))


TIMINGS = [
    *_buffering(),
    Timing("shared_input_reuse", "22 cores", "each reads DRAM", 135.415, partial(sum_of_a_shared_stream, False)),
    Timing("shared_input_reuse", "22 cores", "one multicasts", 78.987, partial(sum_of_a_shared_stream, True)),
    Timing("mcast_topology", "64 cores", "each reads DRAM", 8.512, partial(operands_of_a_matmul, False)),
    Timing("mcast_topology", "64 cores", "rows and columns multicast", 4.450, partial(operands_of_a_matmul, True)),
]
