// Makes each tile: it sums the products and the bias in float32, applies the activation, and packs it into cb::out.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/matmul.h"
#include "api/compute/pack.h"
#include "pointwise_layout.h"
#include "../common/activation.h"

ALWI void make_tile(uint32_t column) {
    tile_regs_acquire();
#pragma GCC unroll 0
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        matmul_tiles(cb::map, cb::weights, k, k * COLUMN_TILES + column, 0);
    }
    matmul_tiles(cb::ones, cb::weights, 0, INPUT_TILES * COLUMN_TILES + column, 0);
    cb_reserve_back(cb::out, 1);
    commit_and_activate(1);
    pack_tile(0, cb::out);
    tile_regs_release();
    cb_push_back(cb::out, 1);
}

void kernel_main() {
    compute_kernel_hw_startup<SrcOrder::Reverse>(cb::map, cb::weights, cb::out);
    matmul_init(cb::map, cb::weights);
    activation_init();
    cb_wait_front(cb::ones, 1);
    cb_wait_front(cb::weights, WEIGHT_TILES);
    for (uint32_t rows = end_row() - first_row(); rows > 0; --rows) {
        cb_wait_front(cb::map, INPUT_TILES);
#pragma GCC unroll 0
        for (uint32_t column = 0; column < COLUMN_TILES; ++column) {
            make_tile(column);
        }
        cb_pop_front(cb::map, INPUT_TILES);
    }
}
