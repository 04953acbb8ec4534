// Adds up cb::convolved, cb::bias and cb::skip in float32, applies GELU, and packs the result into cb::out.

#include "api/compute/eltwise_unary/gelu.h"
#include "interleave_layout.h"
#include "../common/vectors.h"

// Destination tiles.
constexpr uint32_t RESULT = 0;
constexpr uint32_t SKIP = 1;
constexpr uint32_t BIAS = 2;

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

// Moves the next tile of a buffer to a destination tile.
ALWI void take_tile(uint32_t buffer, uint32_t destination_tile) {
    cb_wait_front(buffer, 1);
    copy_from(buffer, 0, destination_tile);
    cb_pop_front(buffer, 1);
}

// Makes one tile of a chunk.
ALWI void finish_tile(uint32_t tile) {
    tile_regs_acquire();
    take_tile(cb::convolved, RESULT);
    if constexpr (HAS_SKIP) {
        take_tile(cb::skip, SKIP);
    }
    copy_from(cb::bias, tile, BIAS);
    ON_VECTORS(add_skip_and_bias());
    gelu_tile</*approximate=*/false>(RESULT);
    pack_first_tile(cb::out);
}

void kernel_main() {
    compute_kernel_hw_startup(cb::convolved, cb::out);
    gelu_tile_init</*approximate=*/false>();
    for (uint32_t index = first_chunk(); index < end_chunk(); ++index) {
        // A bias stays in its buffer for as long as the chunks use it.
        if (index != first_chunk() && needs_new_bias(index)) {
            cb_pop_front(cb::bias, CHUNK_TILES);
        }
        cb_wait_front(cb::bias, CHUNK_TILES);
        for (uint32_t tile = 0; tile < CHUNK_TILES; ++tile) {
            finish_tile(tile);
        }
    }
}
