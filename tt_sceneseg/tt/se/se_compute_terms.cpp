// fc1 and fc2 on the matrix unit, with two bf16 terms for the weights and for the activations.
//
// A weight tile holds both terms of 16 hidden units (a chunk): side by side for fc1, one above the other for fc2.
// An activation tile has the high term in row 0 and the low term in row 4. So one tile product gives all of
// high x high, high x low and low x high, and the vector unit adds them up.

#include "se_compute.h"

constexpr uint32_t CHUNKS = (HIDDEN + 15) / 16;

#ifdef TRISC_MATH
// The vector with row 0 of a tile's quarter (left even, left odd, right even, right odd columns), and that with row 4.
constexpr uint32_t high(uint32_t tile, uint32_t quarter) {
    return tile * TILE_VECTORS + quarter / 2 * FACE_VECTORS + quarter % 2;
}
constexpr uint32_t low(uint32_t tile, uint32_t quarter) { return high(tile, quarter) + 2; }

// To nearest, ties to even. The unit's own rounding sends ties away from zero, which ttnn's cast does not.
sfpi_inline vFloat to_bf16(vFloat x) {
    sfpi::vUInt bits = sfpi::as<sfpi::vUInt>(x);
    bits += ((bits >> 16) & 1) + 0x7fff;
    return sfpi::as<vFloat>(bits >> 16 << 16);
}

sfpi_inline void split(uint32_t from, uint32_t tile, uint32_t quarter) {
    const vFloat x = dst_reg[from];
    const vFloat leading = to_bf16(x);
    dst_reg[high(tile, quarter)] = leading;
    dst_reg[low(tile, quarter)] = to_bf16(x - leading);
}

sfpi_inline void split_row() {
#pragma GCC unroll 32
    for (uint32_t i = 0; i < 4 * TILES; ++i) {
        split(work(i), i / 4, i % 4);
    }
}

sfpi_inline vFloat hidden_sum(uint32_t chunk, uint32_t odd) {
    if (chunk >= CHUNKS) {
        return 0.0f;
    }
    return vFloat(dst_reg[high(chunk, odd)]) + vFloat(dst_reg[high(chunk, 2 + odd)]) + vFloat(dst_reg[low(chunk, odd)]);
}

sfpi_inline void sum_hidden() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        dst_reg[work(v)] =
            gather(hidden_sum(2 * v, 0), hidden_sum(2 * v, 1), hidden_sum(2 * v + 1, 0), hidden_sum(2 * v + 1, 1));
    }
}

// Row 0 becomes [high, high] and row 4 [low, 0], against weights stacked as [high; low].
sfpi_inline void split_hidden() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        spread(dst_reg[work(v)], work(4 + 4 * v));
    }
#pragma GCC unroll 8
    for (uint32_t i = 0; i < 2 * CHUNKS; ++i) {
        const uint32_t chunk = i / 2, odd = i % 2;
        split(work(4 + i), chunk, odd);
        dst_reg[high(chunk, 2 + odd)] = vFloat(dst_reg[high(chunk, odd)]);
        dst_reg[low(chunk, 2 + odd)] = vFloat(0.0f);
    }
}

sfpi_inline vFloat output_sum(uint32_t tile, uint32_t quarter) {
    return vFloat(dst_reg[high(tile, quarter)]) + vFloat(dst_reg[low(tile, quarter)]);
}

sfpi_inline void sum_output() {
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        dst_reg[work(4 * tile + 2)] =
            gather(output_sum(tile, 0), output_sum(tile, 1), output_sum(tile, 2), output_sum(tile, 3));
    }
}
#endif

// The matrix unit reads from L1, so the terms in tiles 0 to DEPTH - 1 go there first. Leaves WIDTH tiles of products.
template <uint32_t DEPTH, uint32_t WIDTH>
ALWI void multiply(uint32_t first_term, uint32_t first_weight) {
    pack_reconfig_data_format(cb::terms);
    emit(0, DEPTH, cb::terms);
    pack_reconfig_data_format(cb::out);
    reconfig_data_format(cb::weights, cb::terms);
    matmul_init(cb::terms, cb::weights);
    cb_wait_front(cb::weights, first_weight + LAYER_TILES);
    cb_wait_front(cb::terms, first_term + DEPTH);
    tile_regs_acquire();
    for (uint32_t k = 0; k < DEPTH; ++k) {
        for (uint32_t n = 0; n < WIDTH; ++n) {
            matmul_tiles(cb::terms, cb::weights, first_term + k, first_weight + k * WIDTH + n, n);
        }
    }
    reconfig_data_format_srca(cb::row);
    copy_init(cb::row);
}

ALWI void fc1() {
    load(cb::row, WORK);
    ON_VECTORS(split_row());
    multiply<TILES, CHUNKS>(0, 0);
    ON_VECTORS(sum_hidden());
}

ALWI void fc2() {
    ON_VECTORS(split_hidden());
    multiply<CHUNKS, TILES>(TILES, LAYER_TILES);
    load(cb::biases, BIASES);
    ON_VECTORS(sum_output());
}
