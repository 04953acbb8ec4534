"""A probe of small kernels with one synchronisation fault each, after right ones in the idioms that must pass.

Every case is one of two programs, `Negate` and `Relay`, with some edits to its C++ in `kernels/`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.hardware.formats import TILE, TILE_BYTES
from tt_sceneseg.probes import Buffer, Case, Context, Input, Program, empty, source, variant
from tt_sceneseg.selftest.defects import RIGHT
from tt_sceneseg.selftest.edits import Edit, with_edit

KERNELS = Path(__file__).with_name("kernels")
TILES = 4
CONSTANTS = {"TILES": TILES, "BYTES": TILE_BYTES["bfloat16"]}

# Lines of both programs.
READ_BARRIER = "noc_async_read_barrier();"
FLUSH = "noc_async_writes_flushed();"
WRITE_BARRIER = "noc_async_write_barrier();"

# Lines of Negate.
INCLUDE = '#include "api/dataflow/circular_buffer.h"'
READ = "noc_async_read(x.get_noc_addr(tile), get_write_ptr(cb::in), BYTES);"
WRITE = "noc_async_write(get_read_ptr(cb::out), y.get_noc_addr(tile), BYTES);"
RESERVE_IN = "cb_reserve_back(cb::in, 1);"
WAIT_IN = "cb_wait_front(cb::in, 1);"
POP_IN = "cb_pop_front(cb::in, 1);"
RESERVE_OUT = "cb_reserve_back(cb::out, 1);"
WAIT_OUT = "cb_wait_front(cb::out, 1);"

# Lines of Relay.
SEND = "noc_async_write(scratch, receiver + inbox + tile * BYTES, BYTES);"
INCREMENT = "noc_semaphore_inc(receiver + all_sent, 1);"
FULL_BARRIER = "noc_async_full_barrier();"
WAIT_FOR_SENDER = "noc_semaphore_wait(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(all_sent), 1);"
WRITE_OUT = "noc_async_write(inbox + tile * BYTES, tensor::y().get_noc_addr(tile), BYTES);"

# Other right ways to make the same transfers.
BY_PAGE = [
    Edit(READ, "noc_async_read_page(tile, x, get_write_ptr(cb::in));"),
    Edit(WRITE, "noc_async_write_page(tile, y, get_read_ptr(cb::out));"),
]
STATEFUL = [
    Edit(
        READ,
        "noc_async_read_one_packet_set_state(x.get_noc_addr(tile), BYTES);"
        " noc_async_read_one_packet_with_state(x.get_noc_addr(tile), get_write_ptr(cb::in));",
    ),
    Edit(
        WRITE,
        "noc_async_write_one_packet_set_state(y.get_noc_addr(tile), BYTES);"
        " noc_async_write_one_packet_with_state(get_read_ptr(cb::out), y.get_noc_addr(tile));",
    ),
]
BY_CLASS = [
    # With `#line`, a race's message still names the lines of the file as it is on disk.
    Edit(INCLUDE, f'{INCLUDE}\n#include "api/tensor/noc_traits.h"\n#line 4'),
    Edit(READ, "Noc().async_read(x, CircularBuffer(cb::in), BYTES, {.page_id = tile}, {});"),
    Edit(WRITE, "Noc().async_write(CircularBuffer(cb::out), y, BYTES, {}, {.page_id = tile});"),
]
BY_DATAFLOW_BUFFER = [
    Edit(INCLUDE, '#include "api/dataflow/dataflow_buffer.h"'),
    Edit(RESERVE_IN, "DataflowBuffer(cb::in).reserve_back(1);"),
    Edit(WAIT_OUT, "DataflowBuffer(cb::out).wait_front(1);"),
]
BY_TRANSACTION = [
    Edit(READ, f"noc_async_read_set_trid(2); {READ} noc_async_read_set_trid(0);"),
    Edit(READ_BARRIER, "noc_async_read_barrier_with_trid(2);"),
]
MANY_READS = Edit(
    READ,
    "for (uint32_t offset = 0; offset < BYTES; offset += 64)"
    " noc_async_read_one_packet(x.get_noc_addr(tile, offset), get_write_ptr(cb::in) + offset, 64);",
)
RECTANGLE = "get_noc_multicast_addr(CORE_X[RECEIVER], CORE_Y[RECEIVER], CORE_X[RECEIVER], CORE_Y[RECEIVER], 0)"
MULTICAST = Edit(SEND, f"noc_async_write_multicast(scratch, {RECTANGLE} + inbox + tile * BYTES, BYTES, 1);")
SET_OWN = "noc_semaphore_set(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(all_sent), 1);"
SET_REMOTE = Edit(INCREMENT, f"{SET_OWN} noc_semaphore_set_remote(all_sent, receiver + all_sent);")
# The last tile's multicast is linked to that of the semaphore, with no barrier or flush between them.
LINKED = [
    MULTICAST,
    Edit("BYTES, 1);", "BYTES, 1, /*linked=*/tile + 1 == TILES);"),
    Edit(WRITE_BARRIER, ""),
    Edit(INCREMENT, f"{SET_OWN} noc_semaphore_set_multicast(all_sent, {RECTANGLE} + all_sent, 1);"),
]
THROUGH_DRAM = [
    Edit(SEND, "noc_async_write(scratch, tensor::y().get_noc_addr(tile), BYTES);"),
    Edit(
        WRITE_OUT,
        f"noc_async_read_page(tile, tensor::y(), inbox + tile * BYTES); noc_async_read_barrier(noc_index); {WRITE_OUT}",
    ),
]
ONLY_FLUSHED = Edit(WRITE_BARRIER, FLUSH)


def _without(line: str) -> Edit:
    return Edit(line, "")


NEGATE: dict[str, list[Edit]] = {
    f"{RIGHT}flush before pop, double buffers": [],
    f"{RIGHT}page transfers": BY_PAGE,
    f"{RIGHT}stateful transfers": STATEFUL,
    f"{RIGHT}Noc class": BY_CLASS,
    f"{RIGHT}DataflowBuffer class": BY_DATAFLOW_BUFFER,
    f"{RIGHT}transaction ids": BY_TRANSACTION,
    f"{RIGHT}many reads behind one barrier": [MANY_READS],
    "no read barrier": [_without(READ_BARRIER)],
    "a write barrier for a read": [*BY_PAGE, Edit(READ_BARRIER, WRITE_BARRIER)],
    "no barrier after a stateful read": [*STATEFUL, _without(READ_BARRIER)],
    "the barrier of another transaction": [*BY_TRANSACTION, Edit("with_trid(2)", "with_trid(3)")],
    "pop before the write has left": [_without(FLUSH)],
    "the same with the Noc class": [*BY_CLASS, _without(FLUSH)],
    "no barrier at the end": [_without(WRITE_BARRIER)],
    "reader does not reserve": [_without(RESERVE_IN)],
    "compute does not wait": [_without(WAIT_IN)],
    "compute waits too late": [_without(WAIT_IN), Edit(POP_IN, WAIT_IN + POP_IN)],
    "compute does not reserve": [_without(RESERVE_OUT)],
    "math does not acquire the registers": [_without("tile_regs_acquire();")],
    "packer does not wait for the registers": [_without("tile_regs_wait();")],
    "writer does not wait": [_without(WAIT_OUT)],
}
RELAY: dict[str, list[Edit]] = {
    f"{RIGHT}barrier before a semaphore": [],
    f"{RIGHT}semaphore written behind its data": [_without(WRITE_BARRIER), SET_REMOTE],
    f"{RIGHT}multicast": [MULTICAST],
    f"{RIGHT}linked multicast": LINKED,
    "data used before its read has landed": [_without(READ_BARRIER), Edit(SEND, READ_BARRIER + SEND)],
    "source read into before its write has left": [_without(FLUSH)],
    "source changed before its write has left": [Edit(SEND, f"{SEND} *(volatile uint32_t*)scratch = 0;")],
    "semaphore before its data": [_without(WRITE_BARRIER)],
    "increment after a flushed write": [ONLY_FLUSHED],
    "a read inside a link": [*LINKED, Edit("/*linked=*/tile + 1 == TILES", "/*linked=*/true")],
    "a link that is left open": [*LINKED, Edit("+ all_sent, 1);", "+ all_sent, 1, /*linked=*/true);")],
    "semaphore on another route than its data": [MULTICAST, ONLY_FLUSHED, SET_REMOTE],
    "semaphore after a flushed write to DRAM": [*THROUGH_DRAM, ONLY_FLUSHED],
    "semaphore not acknowledged": [_without(FULL_BARRIER)],
    "receiver does not wait": [_without(WAIT_FOR_SENDER)],
}


def cases(context: Context) -> Iterator[Case]:
    for name, edits in NEGATE.items():
        yield Negate(name, edits)
    for name, edits in RELAY.items():
        yield Relay(name, edits)


@dataclass
class Negate(Case):
    """Negates a few tiles on one core, with a reader, a compute kernel and a writer."""

    id: str
    edits: list[Edit]

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.standard_normal((1, 1, TILE, TILE * TILES)), "bfloat16")]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return -x.astype(np.float64)

    def program(self) -> Program:
        """Returns the right program, before the case's edits."""
        return Program(
            reader=source(KERNELS / "negate_reader.cpp"),
            compute=source(KERNELS / "negate_compute.cpp"),
            writer=source(KERNELS / "negate_writer.cpp"),
            buffers={"in": Buffer("bfloat16"), "out": Buffer("bfloat16")},
            constants=CONSTANTS,
            dest="bfloat16",
        )

    @variant(max_abs_err=0, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        program = self.program()
        for old, new in self.edits:
            program = with_edit(program, old, new)
        return lambda x: program.launch(x=x, y=empty(x.device(), x.shape, "bfloat16"))

    def edges(self, arrays: object) -> dict:
        """Gives no extreme inputs, since a race does not depend on the values."""
        return {}


class Relay(Negate):
    """Negates the same tiles on one core, and hands them to a second core with a semaphore."""

    def program(self) -> Program:
        return Program(
            reader=source(KERNELS / "relay.cpp"),
            buffers={"in": Buffer("bfloat16", 1), "inbox": Buffer("bfloat16", TILES)},
            constants=CONSTANTS,
            cores=2,
            semaphores=1,
        )
