// Computes fc1 and fc2 on the matrix unit, with two bf16 terms for the weights and two for the activations.
//
// A chunk is 16 hidden units. A weight tile holds both terms of a chunk: side by side for fc1, and one above the other
// for fc2. An activation tile has the high term in row 0 and the low term in row 4. So one tile product gives all of
// high x high, high x low and low x high, and the vector unit adds them up.

#include "se_compute.h"

constexpr uint32_t CHUNKS = divide_up(HIDDEN, FACE_SIDE);
constexpr uint32_t LEFT = 0;   // the first quarter of a tile's left half; the next has its odd columns
constexpr uint32_t RIGHT = 2;  // the same for the right half

#ifdef TRISC_MATH
// Returns the vector that starts with row 0 of a tile's quarter.
constexpr uint32_t high(uint32_t tile, uint32_t quarter) { return tile * TILE_VECTORS + top_vector(quarter); }

// Returns the vector that starts with row 4 of it. The two vectors of rows 0 to 3 lie before it.
constexpr uint32_t low(uint32_t tile, uint32_t quarter) { return high(tile, quarter) + 2; }

// Rounds to the nearest bf16, with ties to even, as ttnn's cast does.
// The vector unit's own rounding sends ties away from zero.
sfpi_inline vFloat to_bf16(vFloat x) {
    constexpr uint32_t DROPPED_BITS = 16;
    constexpr int JUST_UNDER_HALF = 0x7fff;
    sfpi::vUInt bits = sfpi::as<sfpi::vUInt>(x);
    const sfpi::vUInt last_kept_bit = (bits >> DROPPED_BITS) & 1;
    bits += last_kept_bit + JUST_UNDER_HALF;
    return sfpi::as<vFloat>(bits >> DROPPED_BITS << DROPPED_BITS);
}

// Splits the vector `from` into its two terms, and stores them in a quarter of an activation tile.
sfpi_inline void split(uint32_t from, uint32_t tile, uint32_t quarter) {
    const vFloat x = dst_reg[from];
    const vFloat leading = to_bf16(x);
    dst_reg[high(tile, quarter)] = leading;
    dst_reg[low(tile, quarter)] = to_bf16(x - leading);
}

// Makes an activation tile of each tile of the row.
sfpi_inline void split_row() {
#pragma GCC unroll 32
    for (uint32_t v = 0; v < QUARTERS * TILES; ++v) {
        split(work(v), v / QUARTERS, v % QUARTERS);
    }
}

// Returns the sum of fc1's three products, for the even or the odd units of a chunk.
sfpi_inline vFloat hidden_sum(uint32_t chunk, uint32_t odd) {
    if (chunk >= CHUNKS) {
        return 0.0f;
    }
    const vFloat high_by_high = dst_reg[high(chunk, LEFT + odd)];
    const vFloat high_by_low = dst_reg[high(chunk, RIGHT + odd)];
    return high_by_high + high_by_low + vFloat(dst_reg[low(chunk, LEFT + odd)]);
}

// Turns fc1's products into the partial hidden vector. A dense vector holds two chunks.
sfpi_inline void sum_hidden() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        const uint32_t chunk = 2 * v;
        dst_reg[work(v)] =
            gather(hidden_sum(chunk, 0), hidden_sum(chunk, 1), hidden_sum(chunk + 1, 0), hidden_sum(chunk + 1, 1));
    }
}

// Makes an activation tile of each chunk of the hidden vector.
// Row 0 becomes [high, high] and row 4 [low, 0], because fc2's weights are stacked as [high; low].
sfpi_inline void split_hidden() {
    constexpr uint32_t HALF_CHUNKS = work(4);  // from here on: the even and the odd units of each chunk
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        spread(dst_reg[work(v)], HALF_CHUNKS + VECTOR_ROWS * v);
    }
#pragma GCC unroll 8
    for (uint32_t half_chunk = 0; half_chunk < 2 * CHUNKS; ++half_chunk) {
        const uint32_t chunk = half_chunk / 2;
        const uint32_t odd = half_chunk % 2;
        split(HALF_CHUNKS + half_chunk, chunk, LEFT + odd);
        dst_reg[high(chunk, RIGHT + odd)] = vFloat(dst_reg[high(chunk, LEFT + odd)]);
        dst_reg[low(chunk, RIGHT + odd)] = vFloat(0.0f);
    }
}

// Returns the sum of fc2's products, for a quarter of an output tile.
sfpi_inline vFloat output_sum(uint32_t tile, uint32_t quarter) {
    return vFloat(dst_reg[high(tile, quarter)]) + vFloat(dst_reg[low(tile, quarter)]);
}

// Turns fc2's products into a dense vector for each output tile.
sfpi_inline void sum_output() {
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        dst_reg[dense_output(tile)] =
            gather(output_sum(tile, 0), output_sum(tile, 1), output_sum(tile, 2), output_sum(tile, 3));
    }
}
#endif

// Multiplies the DEPTH activation tiles in the destination registers by DEPTH x WIDTH tiles of weights, and leaves
// WIDTH tiles of products there. The matrix unit reads from L1, so the activations go through cb::terms first.
// The caller holds the destination registers. emit() releases them, so they are acquired again for the products.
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

    // Sets the unpacker back to copying float32 tiles, for load().
    reconfig_data_format_srca(cb::row);
    copy_tile_init(cb::row);
}

ALWI void fc1() {
    load(cb::row, WORK);
    ON_VECTORS(split_row());
    multiply<TILES, CHUNKS>(/*first_term=*/0, /*first_weight=*/0);
    ON_VECTORS(sum_hidden());
}

ALWI void fc2() {
    ON_VECTORS(split_hidden());
    multiply<CHUNKS, TILES>(/*first_term=*/TILES, /*first_weight=*/LAYER_TILES);
    load(cb::biases, BIASES);  // again, since multiply() cleared the destination tiles
    ON_VECTORS(sum_output());
}
