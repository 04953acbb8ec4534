"""A probe of small kernels with one synchronisation fault each, after right ones in the idioms that must pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tt_sceneseg.backends.base import Backend
from tt_sceneseg.probes import Buffer, Case, Context, Input, Program, empty, source, variant
from tt_sceneseg.selftest.defects import RIGHT
from tt_sceneseg.selftest.edits import with_edit

KERNELS = Path(__file__).with_name("kernels")
TILES = 4
Edit = tuple[str, str]

READ = "noc_async_read(x.get_noc_addr(tile), get_write_ptr(cb::in), BYTES);"
WRITE = "noc_async_write(get_read_ptr(cb::out), y.get_noc_addr(tile), BYTES);"
READ_BARRIER, FLUSH, BARRIER = "noc_async_read_barrier();", "noc_async_writes_flushed();", "noc_async_write_barrier();"
RESERVE_IN, WAIT_IN, POP_IN = "cb_reserve_back(cb::in, 1);", "cb_wait_front(cb::in, 1);", "cb_pop_front(cb::in, 1);"
RESERVE_OUT, WAIT_OUT = "cb_reserve_back(cb::out, 1);", "cb_wait_front(cb::out, 1);"
SEND = "noc_async_write(scratch, other + inbox + tile * BYTES, BYTES);"
AWAIT = "noc_semaphore_wait(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(flag), 1);"

BY_PAGE = [
    (READ, "noc_async_read_page(tile, x, get_write_ptr(cb::in));"),
    (WRITE, "noc_async_write_page(tile, y, get_read_ptr(cb::out));"),
]
STATEFUL = [
    (
        READ,
        "noc_async_read_one_packet_set_state(x.get_noc_addr(tile), BYTES);"
        " noc_async_read_one_packet_with_state(x.get_noc_addr(tile), get_write_ptr(cb::in));",
    ),
    (
        WRITE,
        "noc_async_write_one_packet_set_state(y.get_noc_addr(tile), BYTES);"
        " noc_async_write_one_packet_with_state(get_read_ptr(cb::out), y.get_noc_addr(tile));",
    ),
]
BY_CLASS = [
    (
        '#include "api/dataflow/circular_buffer.h"',
        '#include "api/dataflow/circular_buffer.h"\n#include "api/tensor/noc_traits.h"\n#line 4',
    ),
    (READ, "Noc().async_read(x, CircularBuffer(cb::in), BYTES, {.page_id = tile}, {});"),
    (WRITE, "Noc().async_write(CircularBuffer(cb::out), y, BYTES, {}, {.page_id = tile});"),
]
MANY_READS = (
    READ,
    "for (uint32_t at = 0; at < BYTES; at += 64)"
    " noc_async_read_one_packet(x.get_noc_addr(tile, at), get_write_ptr(cb::in) + at, 64);",
)
MULTICAST = (
    SEND,
    "noc_async_write_multicast(scratch,"
    " get_noc_multicast_addr(CORE_X[1], CORE_Y[1], CORE_X[1], CORE_Y[1], inbox + tile * BYTES), BYTES, 1);",
)
THROUGH_DRAM = [
    (SEND, "noc_async_write(scratch, tensor::y().get_noc_addr(tile), BYTES);"),
    (
        "noc_async_write(inbox + tile",
        "noc_async_read_page(tile, tensor::y(), inbox + tile * BYTES); noc_async_read_barrier(noc_index);"
        " noc_async_write(inbox + tile",
    ),
]

NEGATE: dict[str, list[Edit]] = {
    f"{RIGHT}flush before pop, double buffers": [],
    f"{RIGHT}page transfers": BY_PAGE,
    f"{RIGHT}stateful transfers": STATEFUL,
    f"{RIGHT}Noc class": BY_CLASS,
    f"{RIGHT}many reads behind one barrier": [MANY_READS],
    "no read barrier": [(READ_BARRIER, "")],
    "a write barrier for a read": [*BY_PAGE, (READ_BARRIER, BARRIER)],
    "no barrier after a stateful read": [*STATEFUL, (READ_BARRIER, "")],
    "pop before the write has left": [(FLUSH, "")],
    "the same with the Noc class": [*BY_CLASS, (FLUSH, "")],
    "no barrier at the end": [(BARRIER, "")],
    "reader does not reserve": [(RESERVE_IN, "")],
    "compute does not wait": [(WAIT_IN, "")],
    "compute waits too late": [(WAIT_IN, ""), (POP_IN, WAIT_IN + POP_IN)],
    "compute does not reserve": [(RESERVE_OUT, "")],
    "writer does not wait": [(WAIT_OUT, "")],
}
RELAY: dict[str, list[Edit]] = {
    f"{RIGHT}barrier before a semaphore": [],
    f"{RIGHT}flush before a semaphore on the same path": [(BARRIER, FLUSH)],
    f"{RIGHT}multicast": [MULTICAST],
    "data used before its read has landed": [(READ_BARRIER, ""), (SEND, READ_BARRIER + SEND)],
    "source read into before its write has left": [(FLUSH, ";")],
    "source changed before its write has left": [(SEND, f"{SEND} *(volatile uint32_t*)scratch = 0;")],
    "semaphore before its data": [(BARRIER, "")],
    "semaphore after a flushed multicast": [MULTICAST, (BARRIER, FLUSH)],
    "semaphore after a flushed write to DRAM": [*THROUGH_DRAM, (BARRIER, FLUSH)],
    "semaphore not acknowledged": [("noc_async_full_barrier();", "")],
    "receiver does not wait": [(AWAIT, "")],
}


def cases(context: Context) -> Iterator[Case]:
    yield from (Negate(name, edits) for name, edits in NEGATE.items())
    yield from (Relay(name, edits) for name, edits in RELAY.items())


@dataclass
class Negate(Case):
    id: str
    edits: list[Edit]

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.standard_normal((1, 1, 32, 32 * TILES)), "bfloat16")]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return -x.astype(np.float64)

    def program(self) -> Program:
        reader, compute, writer = (source(KERNELS / f"negate_{role}.cpp") for role in ("reader", "compute", "writer"))
        buffers = {"in": Buffer("bfloat16"), "out": Buffer("bfloat16")}
        return Program(reader, compute, writer, buffers, {"TILES": TILES, "BYTES": 2048}, dest="bfloat16")

    @variant(max_abs_err=0, programs=1)
    def kernel(self, backend: Backend) -> Callable:
        program = self.program()
        for old, new in self.edits:
            program = with_edit(program, old, new)
        return lambda x: program.launch(x=x, y=empty(x.device(), x.shape, "bfloat16"))

    def edges(self, arrays: object) -> dict:
        return {}


class Relay(Negate):
    def program(self) -> Program:
        buffers = {"in": Buffer("bfloat16", 1), "inbox": Buffer("bfloat16", TILES)}
        constants = {"TILES": TILES, "BYTES": 2048}
        return Program(source(KERNELS / "relay.cpp"), buffers=buffers, constants=constants, cores=2, semaphores=1)
