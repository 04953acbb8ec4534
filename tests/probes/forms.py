"""The forms that ttnn users write, each as a small program that must pass."""

import numpy as np
import torch

from tt_sceneseg.probes import Buffer, Case, Input, Program, Sharded, empty, variant

READER = """
void kernel_main() {
    for (uint32_t tile = argument(0); tile < argument(1); ++tile) {
        cb_reserve_back(cb::in, 1);
        noc_async_read_page(tile, tensor::x(), get_write_ptr(cb::in));
        noc_async_read_barrier();
        cb_push_back(cb::in, 1);
    }
}"""
COMPUTE = """
#include "api/compute/eltwise_binary.h"
#include "api/compute/eltwise_unary/binop_with_scalar.h"
#include "api/compute/tile_move_copy.h"
void kernel_main() {
    compute_kernel_hw_startup(cb::in, cb::in, cb::out);
    for (uint32_t tile = argument(0); tile < argument(1); ++tile) {
        cb_wait_front(cb::in, 1);
        tile_regs_acquire();
        if constexpr (SQUARE) {
            mul_tiles_init(cb::in, cb::in);
            mul_tiles(cb::in, cb::in, 0, 0, 0);
        } else {
            copy_tile_init(cb::in);
            copy_tile(cb::in, 0, 0);
        }
        binop_with_scalar_tile_init();
        mul_unary_tile(0, __builtin_bit_cast(uint32_t, GAIN));
        mul_unary_tile(0, argument(2));
        tile_regs_commit();
        cb_pop_front(cb::in, 1);
        cb_reserve_back(cb::out, 1);
        tile_regs_wait();
        pack_tile(0, cb::out);
        tile_regs_release();
        cb_push_back(cb::out, 1);
    }
}"""
WRITER = """
void kernel_main() {
    for (uint32_t tile = argument(0); tile < argument(1); ++tile) {
        cb_wait_front(cb::out, 1);
        noc_async_write_page(tile, tensor::y(), get_read_ptr(cb::out));
        if constexpr (TWICE) noc_async_write_page(tile, tensor::z(), get_read_ptr(cb::out));
        noc_async_write_barrier();
        cb_pop_front(cb::out, 1);
    }
}"""
SHAPE = (1, 1, 64, 32)


class Form(Case):
    """x or its square, times a float constant and a float argument. Each of two cores has a tile."""

    def __init__(
        self, name, dtype="float32", memory="dram", in_place=False, square=False, twice=False, own_shard=False
    ):
        self.id, self.dtype, self.memory, self.in_place = name, dtype, memory, in_place
        self.square, self.twice, self.own_shard = square, twice, own_shard

    def inputs(self, rng):
        return [Input(rng.standard_normal(SHAPE), self.dtype, memory=self.memory, in_place=self.in_place)]

    def reference(self, x):
        y = x.astype(np.float64) ** (1 + self.square) * -1.5 / 96
        return (y, y) if self.twice else y

    def on_torch(self, x):
        y = torch.mul(x ** (1 + self.square), -1.5 / 96, out=x if self.in_place else None)
        return (y, y.clone()) if self.twice else y

    @variant(max_rel_err=2e-2, programs=1)
    def kernel(self, backend):
        if not backend.on_device:
            return self.on_torch
        shard = {"tensor": "x"} if self.own_shard else {}
        program = Program(
            "void kernel_main() { cb_push_back(cb::in, 1); }" if self.own_shard else READER,
            COMPUTE,
            WRITER,
            {"in": Buffer(self.dtype, unpack="source" if self.square else "dest", **shard), "out": Buffer(self.dtype)},
            {"GAIN": 1 / 96, "SQUARE": self.square, "TWICE": self.twice},
            cores=2,
            fidelity="HiFi3",
            dest="float32" if self.dtype == "float32" else "bfloat16",
            outputs=["y", "z"] if self.twice else ["y"],
        )

        def call(x):
            y, z = (empty(backend.device, SHAPE, self.dtype, memory=self.memory) for _ in range(2))
            return program.launch([[0, 1], [1, 2], -1.5], x=x, y=x if self.in_place else y, z=z)

        return call

    def edges(self, arrays):
        return {}


def cases(context):
    return [
        Form("float32 into the matrix unit, in L1, two outputs", memory="l1", square=True, twice=True),
        Form("bfloat8_b in place", "bfloat8_b", in_place=True),
        Form("sharded", "bfloat16", Sharded(2), own_shard=True),
    ]
