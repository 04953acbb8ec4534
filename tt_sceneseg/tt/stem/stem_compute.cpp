// For each tile: patches x each pass of the weights, summed in float32 -> + bias -> SiLU -> cb::out.
//
// DEBUG stops early: 1 gives the first term's product, 2 the bias, and 3 the sum of the products.

#include "stem_work.h"
#include "../common/vectors.h"

constexpr uint32_t SUM = 0, BIAS = 1;  // destination tiles

#ifdef TRISC_MATH
// A compact bias has four blocks of four vectors, each for four pixels: inside the image, at its left edge, and the
// same two for the top row. Only a tile's first four pixels can be at the left edge.
sfpi_inline void finish(uint32_t tile) {
    const uint32_t row_block = tile < TILES_PER_ROW ? 8 : 0;
    const uint32_t first_block = row_block + (tile % TILES_PER_ROW == 0 ? 4 : 0);
#pragma GCC unroll 32
    for (uint32_t v = 0; v < TILE_VECTORS; ++v) {
        const uint32_t quarter = v / FACE_VECTORS % 2 * 2 + v % 2;
        const bool first_pixels = v < 2 * FACE_VECTORS && v % FACE_VECTORS < 2;
        const uint32_t at = COMPACT_BIAS ? (first_pixels ? first_block : row_block) + quarter : v;
        const vFloat bias = dst_reg[BIAS * TILE_VECTORS + at];
        if constexpr (DEBUG == 2) {
            dst_reg[v] = bias;
        } else {
            const vFloat x = vFloat(dst_reg[v]) + bias;
            dst_reg[v] = x * logistic(x);
        }
    }
}
#endif

void kernel_main() {
    const uint32_t first = first_tile(), end = end_tile();
    compute_kernel_hw_startup<SrcOrder::Reverse>(cb::reader_patches, cb::weights, cb::out);
    sigmoid_tile_init();
    cb_wait_front(cb::weights, PASSES);

    for (uint32_t tile = first; tile < end; ++tile) {
        const uint32_t patches = (tile - first) % 2 ? cb::writer_patches : cb::reader_patches;
        reconfig_data_format_srca(cb::weights);
        matmul_init(cb::reader_patches, cb::weights);
        cb_wait_front(patches, 1);
        tile_regs_acquire();
        for (uint32_t pass = 0; pass < (DEBUG == 1 ? FIRST_TERM_PASSES : PASSES); ++pass) {
            matmul_tiles(patches, cb::weights, 0, pass, SUM);
        }
        cb_pop_front(patches, 1);

        cb_wait_front(cb::bias, 1);
        copy_from(cb::bias, 0, BIAS);
        if constexpr (!COMPACT_BIAS) {
            cb_pop_front(cb::bias, 1);
        }
        if constexpr (DEBUG == 0 || DEBUG == 2) {
            ON_VECTORS(finish(tile));
        }
        pack_first_tile(cb::out);
    }
}
