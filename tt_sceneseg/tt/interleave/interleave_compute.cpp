// For each chunk: cb::phases + cb::skip + cb::bias, in float32 -> GELU -> cb::out.

#include "api/compute/eltwise_unary/gelu.h"
#include "interleave_layout.h"
#include "../common/vectors.h"

constexpr uint32_t SKIP = 1, BIAS = 2;  // destination tiles

#ifdef TRISC_MATH
sfpi_inline void add_skip_and_bias() {
#pragma GCC unroll 32
    for (uint32_t v = 0; v < TILE_VECTORS; ++v) {
        vFloat sum = vFloat(dst_reg[v]) + vFloat(dst_reg[BIAS * TILE_VECTORS + v]);
        if constexpr (HAS_SKIP) {
            sum += vFloat(dst_reg[SKIP * TILE_VECTORS + v]);
        }
        dst_reg[v] = sum;
    }
}
#endif

ALWI void finish_tile(uint32_t tile) {
    tile_regs_acquire();
    cb_wait_front(cb::phases, 1);
    copy_from(cb::phases, 0, 0);
    cb_pop_front(cb::phases, 1);
    if constexpr (HAS_SKIP) {
        cb_wait_front(cb::skip, 1);
        copy_from(cb::skip, 0, SKIP);
        cb_pop_front(cb::skip, 1);
    }
    copy_from(cb::bias, tile, BIAS);
    ON_VECTORS(add_skip_and_bias());
    gelu_tile</*approximate=*/false>(0);
    pack_first_tile(cb::out);
}

void kernel_main() {
    compute_kernel_hw_startup(cb::phases, cb::out);
    gelu_tile_init</*approximate=*/false>();
    for (uint32_t index = first_chunk(); index < end_chunk(); ++index) {
        if (index != first_chunk() && needs_new_bias(index)) {
            cb_pop_front(cb::bias, CHUNK_TILES);
        }
        cb_wait_front(cb::bias, CHUNK_TILES);
        for (uint32_t tile = 0; tile < CHUNK_TILES; ++tile) {
            finish_tile(tile);
        }
    }
}
