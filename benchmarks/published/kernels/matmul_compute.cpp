// Multiplies two matrices that lie in L1, in blocks of HEIGHT x WIDTH output tiles, again and again.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/matmul.h"
#include "api/compute/pack.h"

// The output is packed row by row, so a block's rows lie SIDE tiles apart.
ALWI void multiply_block(uint32_t top, uint32_t left) {
    tile_regs_acquire();
    for (uint32_t step = 0; step < DEPTH; ++step) {
        matmul_block(cb::a, cb::b, top * DEPTH + step, step * SIDE + left, 0, false, WIDTH, HEIGHT, DEPTH);
    }
    tile_regs_commit();
    tile_regs_wait();
    for (uint32_t row = 0; row < HEIGHT; ++row) {
        for (uint32_t column = 0; column < WIDTH; ++column) {
            pack_tile<true>(row * WIDTH + column, cb::y, row * SIDE + left + column);
        }
    }
    tile_regs_release();
}

void kernel_main() {
    compute_kernel_hw_startup<SrcOrder::Reverse>(cb::a, cb::b, cb::y);
    matmul_block_init(cb::a, cb::b, false, WIDTH, HEIGHT, DEPTH);
    for (uint32_t repeats = argument(0); repeats > 0; --repeats) {
        for (uint32_t top = 0; top < SIDE; top += HEIGHT) {
            cb_reserve_back(cb::y, HEIGHT * SIDE);
            for (uint32_t left = 0; left < SIDE; left += WIDTH) {
                multiply_block(top, left);
            }
            cb_push_back(cb::y, HEIGHT * SIDE);
        }
        cb_wait_front(cb::y, SIDE * SIDE);
        cb_pop_front(cb::y, SIDE * SIDE);
    }
}
