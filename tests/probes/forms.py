"""A probe of the forms that ttnn users write, each as a small program that must pass."""

from dataclasses import dataclass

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
# A core's input is already in its buffer, which lies over its shard.
SHARD_READER = "void kernel_main() { cb_push_back(cb::in, 1); }"

SHAPE = (1, 1, 64, 32)
CONSTANT_GAIN = 1 / 96  # compiled into the kernel
ARGUMENT_GAIN = -1.5  # passed at each launch


@dataclass
class Form(Case):
    """Multiplies x, or its square, by a float constant and a float argument. Each of two cores has one tile."""

    id: str
    dtype: str = "float32"
    memory: str | Sharded = "dram"
    in_place: bool = False
    square: bool = False
    two_outputs: bool = False
    own_shard: bool = False  # each core reads its shard where it lies

    @property
    def power(self):
        return 2 if self.square else 1

    def inputs(self, rng):
        return [Input(rng.standard_normal(SHAPE), self.dtype, memory=self.memory, in_place=self.in_place)]

    def reference(self, x):
        y = x.astype(np.float64) ** self.power * ARGUMENT_GAIN * CONSTANT_GAIN
        return (y, y) if self.two_outputs else y

    def on_torch(self, x):
        y = torch.mul(x**self.power, ARGUMENT_GAIN * CONSTANT_GAIN, out=x if self.in_place else None)
        return (y, y.clone()) if self.two_outputs else y

    def program(self):
        unpack = "source" if self.square else "dest"
        shard = {"tensor": "x"} if self.own_shard else {}
        return Program(
            reader=SHARD_READER if self.own_shard else READER,
            compute=COMPUTE,
            writer=WRITER,
            buffers={"in": Buffer(self.dtype, unpack=unpack, **shard), "out": Buffer(self.dtype)},
            constants={"GAIN": CONSTANT_GAIN, "SQUARE": self.square, "TWICE": self.two_outputs},
            cores=2,
            fidelity="HiFi3",
            dest="float32" if self.dtype == "float32" else "bfloat16",
            outputs=["y", "z"] if self.two_outputs else ["y"],
        )

    @variant(max_rel_err=2e-2, programs=1)
    def kernel(self, backend):
        if not backend.on_device:
            return self.on_torch
        program = self.program()
        first_tiles = [0, 1]  # of each core
        end_tiles = [1, 2]

        def call(x):
            y = empty(backend.device, SHAPE, self.dtype, memory=self.memory)
            z = empty(backend.device, SHAPE, self.dtype, memory=self.memory)
            return program.launch([first_tiles, end_tiles, ARGUMENT_GAIN], x=x, y=x if self.in_place else y, z=z)

        return call

    def edges(self, arrays):
        return {}


def cases(context):
    return [
        Form("float32 into the matrix unit, in L1, two outputs", memory="l1", square=True, two_outputs=True),
        Form("bfloat8_b in place", "bfloat8_b", in_place=True),
        Form("sharded", "bfloat16", Sharded(2), own_shard=True),
    ]
