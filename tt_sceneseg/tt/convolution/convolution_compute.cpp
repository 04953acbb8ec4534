// Makes each block of each patch: it sums the products of all the taps and the bias in float32, applies the activation,
// and packs the block into cb::out.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/matmul.h"
#include "api/compute/pack.h"
#include "api/compute/pack_untilize.h"
#include "api/compute/reconfig_data_format.h"
#include "convolution_layout.h"
#include "../common/activation.h"

// Adds one product to the block: that of the patch's tiles from `position` down, and BLOCK_WIDTH tiles of weights.
ALWI void multiply(uint32_t weights, uint32_t position, uint32_t first_weight) {
    matmul_block(cb::patch, weights, position, first_weight, 0, false, BLOCK_WIDTH, BLOCK_HEIGHT, TILE_POSITIONS);
}

ALWI void use_weights(uint32_t weights) {
    reconfig_data_format_srca(weights);
    matmul_block_init(cb::patch, weights, false, BLOCK_WIDTH, BLOCK_HEIGHT, TILE_POSITIONS);
}

// Adds the products of each tap and each pair of planes. Their weights lie in that order, from `weight` on.
template <uint32_t PAIRS>
ALWI void convolve(uint32_t weights, uint32_t first_position, uint32_t& weight) {
#pragma GCC unroll 0
    for (uint32_t tap = 0; tap < SIZE * SIZE; ++tap) {
        uint32_t position = first_position + tap / SIZE * ROW_POSITIONS + tap % SIZE;
#pragma GCC unroll 0
        for (uint32_t pair = 0; pair < PAIRS; ++pair) {
            multiply(weights, position, weight);
            position += PAIR_POSITIONS;
            weight += BLOCK_WIDTH;
        }
    }
}

ALWI void pack_block() {
    cb_reserve_back(cb::out, BLOCK_TILES);
    commit_and_activate(BLOCK_TILES);
    if constexpr (UPSAMPLES) {
        pack_untilize_dest<1>(cb::out, BLOCK_TILES);
    } else {
        for (uint32_t tile = 0; tile < BLOCK_TILES; ++tile) {
            pack_tile(tile, cb::out);
        }
    }
    tile_regs_release();
    cb_push_back(cb::out, BLOCK_TILES);
}

void kernel_main() {
    compute_kernel_hw_startup<SrcOrder::Reverse>(cb::patch, cb::weights, cb::out);
    if constexpr (UPSAMPLES) {
        pack_untilize_dest_init<1>(cb::out);
    }
    activation_init();
    cb_wait_front(cb::weights, WEIGHT_TILES);
    cb_wait_front(cb::more_weights, MORE_WEIGHT_TILES);

    for (uint32_t patches = end_patch() - first_patch(); patches > 0; --patches) {
        cb_wait_front(cb::patch, PATCH_POSITIONS);
        uint32_t weight = 0;
        uint32_t more_weight = 0;
#pragma GCC unroll 0
        for (uint32_t column = 0; column < COLUMN_TILES; column += BLOCK_WIDTH) {
            tile_regs_acquire();
            use_weights(cb::weights);
            convolve<MAP_PAIRS>(cb::weights, 0, weight);
            use_weights(cb::more_weights);
            convolve<SKIP_PAIRS>(cb::more_weights, FIRST_SKIP_POSITION, more_weight);
            multiply(cb::more_weights, FIRST_ONES_POSITION, more_weight);
            more_weight += BLOCK_WIDTH;
            pack_block();
        }
        cb_pop_front(cb::patch, PATCH_POSITIONS);
    }
    if constexpr (UPSAMPLES) {
        pack_untilize_uninit(cb::out);
    }
}
