// Makes each output tile: it multiplies the patches by each pass of the weights, sums the products in float32, adds
// the bias, and applies SiLU.

#include "stem_work.h"
#include "../common/vectors.h"

// Destination tiles.
constexpr uint32_t SUM = 0;
constexpr uint32_t BIAS = 1;

// DEBUG says what the output is. The fourth value, 3, gives the sum of all the products.
constexpr bool GIVES_ACTIVATION = DEBUG == 0;
constexpr bool GIVES_FIRST_PRODUCT = DEBUG == 1;
constexpr bool GIVES_BIAS = DEBUG == 2;

constexpr uint32_t PASSES_TO_RUN = GIVES_FIRST_PRODUCT ? FIRST_TERM_PASSES : PASSES;

#ifdef TRISC_MATH
// Says whether a vector of a tile holds the tile's first four pixels.
constexpr bool has_first_pixels(uint32_t vector) { return vector == top_vector(quarter_of(vector)); }

// Adds the bias to the sums of a tile, and applies SiLU.
//
// A compact bias has four blocks. Each is the bias of four pixels, as one vector for each quarter:
//
//     vectors 0 to 3    inside the image        vectors 8 to 11     in its top row
//     vectors 4 to 7    at its left edge        vectors 12 to 15    in its top left corner
//
// Only a tile's first four pixels can be at the left edge.
sfpi_inline void finish(uint32_t tile) {
    const uint32_t usual_block = tile < TILES_PER_ROW ? 8 : 0;
    const bool at_left_edge = tile % TILES_PER_ROW == 0;
    const uint32_t first_block = usual_block + (at_left_edge ? QUARTERS : 0);
#pragma GCC unroll 32
    for (uint32_t v = 0; v < TILE_VECTORS; ++v) {
        const uint32_t block = has_first_pixels(v) ? first_block : usual_block;
        const uint32_t bias_vector = COMPACT_BIAS ? block + quarter_of(v) : v;
        const vFloat bias = dst_reg[BIAS * TILE_VECTORS + bias_vector];
        if constexpr (GIVES_BIAS) {
            dst_reg[v] = bias;
        } else {
            const vFloat x = vFloat(dst_reg[v]) + bias;
            dst_reg[v] = x * logistic(x);
        }
    }
}
#endif

// Takes the destination registers, and sums the products of the next tile in the buffer `patches` into them.
ALWI void multiply_patches(uint32_t patches) {
    reconfig_data_format_srca(cb::weights);
    matmul_init(cb::reader_patches, cb::weights);
    cb_wait_front(patches, 1);
    tile_regs_acquire();
    for (uint32_t pass = 0; pass < PASSES_TO_RUN; ++pass) {
        matmul_tiles(patches, cb::weights, 0, pass, SUM);
    }
    cb_pop_front(patches, 1);
}

// Copies the bias to its destination tile. A compact bias stays in its buffer, since it serves every tile.
ALWI void load_bias() {
    cb_wait_front(cb::bias, 1);
    copy_from(cb::bias, 0, BIAS);
    if constexpr (!COMPACT_BIAS) {
        cb_pop_front(cb::bias, 1);
    }
}

void kernel_main() {
    const uint32_t first = first_tile();
    const uint32_t end = end_tile();
    compute_kernel_hw_startup<SrcOrder::Reverse>(cb::reader_patches, cb::weights, cb::out);
    sigmoid_tile_init();
    cb_wait_front(cb::weights, PASSES);

    for (uint32_t tile = first; tile < end; ++tile) {
        const bool from_writer = (tile - first) % 2;  // the reader and the writer gather alternate tiles
        multiply_patches(from_writer ? cb::writer_patches : cb::reader_patches);
        load_bias();
        if constexpr (GIVES_ACTIVATION || GIVES_BIAS) {
            ON_VECTORS(finish(tile));
        }
        pack_first_tile(cb::out);
    }
}
