"""A probe of right compute kernels, and of each of them without each of its init calls."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from tt_sceneseg.probes import Buffer, Case, Input, Program, empty, variant

SHAPE = (1, 1, 32, 32)
READER = """
void kernel_main() {
    cb_reserve_back(cb::a, 1);
    cb_reserve_back(cb::b, 1);
    noc_async_read_page(0, tensor::a(), get_write_ptr(cb::a));
    noc_async_read_page(0, tensor::b(), get_write_ptr(cb::b));
    noc_async_read_barrier();
    cb_push_back(cb::a, 1);
    cb_push_back(cb::b, 1);
}"""
WRITER = """
void kernel_main() {
    cb_wait_front(cb::out, 1);
    noc_async_write_page(0, tensor::y(), get_read_ptr(cb::out));
    noc_async_write_barrier();
    cb_pop_front(cb::out, 1);
}"""
COMPUTE = """
#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/tile_move_copy.h"
#include "api/compute/HEADER.h"

void kernel_main() {
    cb_wait_front(cb::a, 1);
    cb_wait_front(cb::b, 1);
    cb_reserve_back(cb::out, 1);
    START
    tile_regs_acquire();
    BODY
    tile_regs_commit();
    tile_regs_wait();
    pack_tile(0, cb::out);
    tile_regs_release();
    cb_push_back(cb::out, 1);
    cb_pop_front(cb::a, 1);
    cb_pop_front(cb::b, 1);
}"""
INIT_CALL = re.compile(r"(\w*(?:init|startup)\w*)[^;]*;")
START = "compute_kernel_hw_startup(cb::a, cb::b, cb::out);"
REVERSED_START = "compute_kernel_hw_startup<SrcOrder::Reverse>(cb::a, cb::b, cb::out);"
COPY = "copy_tile_init(cb::a); copy_tile(cb::a, 0, 0);"
ROW_MAXIMUM = "<PoolType::MAX, ReduceDim::REDUCE_ROW>"
REDUCE = f"reduce_init{ROW_MAXIMUM}(cb::a, cb::b, cb::out); reduce_tile{ROW_MAXIMUM}(cb::a, cb::b, 0, 0, 0);"
ADD = "add_tiles_init(cb::a, cb::b); add_tiles(cb::a, cb::b, 0, 0, 0);"
MATMUL = "matmul_init(cb::a, cb::b); matmul_tiles(cb::a, cb::b, 0, 0, 0);"


class Kernel(NamedTuple):
    header: str
    body: str
    reference: object  # of two torch tensors
    dtype: str = "bfloat16"
    start: str = START
    unpack: str = "dest"

    @property
    def text(self):
        return COMPUTE.replace("HEADER", self.header).replace("START", self.start).replace("BODY", self.body)


def function(name, header, reference, dtype="bfloat16", form=""):
    body = f"{COPY} {name}_tile_init{form}(); {name}_tile{form}(0);"
    return Kernel(header, body, lambda a, _b: reference(a), dtype)


def row_maximum(a, _b):
    return torch.nn.functional.pad(a.amax(-1, keepdim=True), (0, 31))


KERNELS = {
    "negate": function("negative", "eltwise_unary/negative", torch.neg),
    "square": function("square", "common", torch.square, "float32"),
    "exp": function("exp", "eltwise_unary/exp", torch.exp),
    "recip": function("recip", "eltwise_unary/recip", torch.reciprocal, "float32"),
    "sigmoid": function("sigmoid", "common", torch.sigmoid, "float32"),
    "gelu": function("gelu", "eltwise_unary/gelu", torch.nn.functional.gelu, form="<true>"),
    "add": Kernel("eltwise_binary", ADD, torch.add),
    "scale": Kernel(
        "bcast",
        "mul_bcast_rows_init_short(cb::a, cb::b); mul_tiles_bcast_rows(cb::a, cb::b, 0, 0, 0);",
        lambda a, b: a * b[..., :1, :],
    ),
    "matmul": Kernel("matmul", MATMUL, torch.matmul, start=REVERSED_START),
    "reduce": Kernel("reduce", REDUCE, row_maximum),
    "reduce in float32": Kernel("reduce", REDUCE, row_maximum, "float32", unpack="source"),
    "matmul in float32": Kernel("matmul", MATMUL, torch.matmul, "float32", REVERSED_START, unpack="source"),
    "matmul and copy": Kernel("matmul", f"{MATMUL} {COPY}", lambda a, _b: a),
    "copy and matmul": Kernel("matmul", f"{COPY} {MATMUL}", lambda a, b: a + a @ b),
    "transpose": Kernel("transpose", "transpose_init(cb::a); transpose_tile(cb::a, 0, 0);", lambda a, _b: a.mT),
}


@dataclass
class OneTile(Case):
    """A kernel on one tile of each of two inputs."""

    id: str
    right: Kernel
    compute: str
    smallest = True  # so that a wrong one holds no other back
    timed = False

    def inputs(self, rng):
        b = np.ones(SHAPE) if self.right.header == "reduce" else rng.uniform(0.5, 2, SHAPE)
        return [Input(rng.uniform(0.5, 2, SHAPE), self.right.dtype), Input(b, self.right.dtype)]

    def reference(self, *arrays):
        return self.right.reference(*(torch.tensor(array, dtype=torch.float64) for array in arrays)).numpy()

    def edges(self, arrays):
        return {}

    @variant(max_rel_err=0.03)
    def kernel(self, backend):
        dtype = self.right.dtype
        buffers = {name: Buffer(dtype, 1, self.right.unpack) for name in ("a", "b", "out")}
        program = Program(READER, self.compute, WRITER, buffers, dest=dtype)
        return lambda a, b: program.launch(a=a, b=b, y=empty(backend.device, SHAPE, dtype))


def cases(context):
    for name, kernel in KERNELS.items():
        yield OneTile(name, kernel, kernel.text)
        for call in INIT_CALL.finditer(kernel.start + kernel.body):
            yield OneTile(f"{name} without {call[1]}", kernel, kernel.text.replace(call[0], ""))
