// Computes fc1 and fc2 in float32 on the vector unit. Unlike the matrix unit, that loses no bits by aligning products.
//
// Lanes can only be rotated within a row of eight, so the hidden units go in groups of eight. The host stores the
// weights along the diagonals that eight rotations visit: one vector for each [group][rotation][tile]. In both layers it
// is the hidden units that rotate, as fc1's sums and as fc2's inputs, so one layout of the weights serves both.

#include "se_compute.h"

constexpr uint32_t GROUPS = divide_up(HIDDEN, ROW_LANES);
constexpr uint32_t ROTATIONS = ROW_LANES;

#ifdef TRISC_MATH
constexpr uint32_t weight(uint32_t group, uint32_t rotation, uint32_t tile) {
    return (group * ROTATIONS + rotation) * TILES + tile;
}

// Each group has a spare vector: one of the last eight of WORK, which no tile of the row reaches.
constexpr uint32_t FIRST_SPARE = TILE_VECTORS - VECTOR_ROWS * MAX_HIDDEN_VECTORS;
static_assert(QUARTERS * TILES <= FIRST_SPARE, "the row must end before the spare vectors");
constexpr uint32_t spare(uint32_t group) { return work(FIRST_SPARE) + group; }

// Turns each tile of the row into a dense vector, which takes the place of its first quarter.
sfpi_inline void make_row_dense() {
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const uint32_t first = quarters_of(tile);
        dst_reg[first] = gather(dst_reg[first], dst_reg[first + 1], dst_reg[first + 2], dst_reg[first + 3]);
    }
}

// Multiplies the row by each group's weights, into that group's spare vector. The row stays still, and the sums rotate
// past it. Each row of lanes ends with the sums over one quarter of the channels.
sfpi_inline void multiply_groups() {
#pragma GCC unroll 8
    for (uint32_t group = 0; group < VECTOR_ROWS * HIDDEN_VECTORS; ++group) {
        const uint32_t rotations = group < GROUPS ? ROTATIONS : 0;  // a group beyond the hidden units stays zero
        vFloat sum = 0.0f;
#pragma GCC unroll 8
        for (uint32_t rotation = 0; rotation < rotations; ++rotation) {
#pragma GCC unroll 8
            for (uint32_t tile = 0; tile < TILES; ++tile) {
                sum += vFloat(dst_reg[weight(group, rotation, tile)]) * vFloat(dst_reg[quarters_of(tile)]);
            }
            sum = sfpi::subvec_shflror1(sum);
        }
        dst_reg[spare(group)] = sum;
    }
}

// Adds up the four rows of each group's sums. Four groups then make one dense vector of hidden units.
sfpi_inline void sum_groups() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        const uint32_t first = spare(VECTOR_ROWS * v);
        vFloat a = dst_reg[first];
        vFloat b = dst_reg[first + 1];
        vFloat c = dst_reg[first + 2];
        vFloat d = dst_reg[first + 3];
        sfpi::subvec_transp(a, b, c, d);
        dst_reg[work(v)] = (a + b) + (c + d);
    }
}

sfpi_inline void row_times_weights() {
    make_row_dense();
    multiply_groups();
    sum_groups();
}

// Multiplies the hidden vector by fc2's weights. Here the sums stay still, and the hidden units rotate past them.
sfpi_inline void hidden_times_weights() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        spread(dst_reg[work(v)], spare(VECTOR_ROWS * v));
    }
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        vFloat sum = 0.0f;
#pragma GCC unroll 8
        for (uint32_t group = 0; group < GROUPS; ++group) {
            vFloat hidden = dst_reg[spare(group)];
#pragma GCC unroll 8
            for (uint32_t rotation = 0; rotation < ROTATIONS; ++rotation) {
                sum += vFloat(dst_reg[weight(group, rotation, tile)]) * hidden;
                hidden = sfpi::subvec_shflror1(hidden);
            }
        }
        dst_reg[dense_output(tile)] = sum;
    }
}
#endif

// Copies one layer's weights to the destination tiles from 0 on.
ALWI void load_weights(uint32_t first_tile) {
    cb_wait_front(cb::weights, first_tile + LAYER_TILES);
    for (uint32_t tile = 0; tile < LAYER_TILES; ++tile) {
        copy_tile(cb::weights, first_tile + tile, tile);
    }
}

ALWI void fc1() {
    load_weights(0);
    load(cb::row, WORK);
    ON_VECTORS(row_times_weights());
}

ALWI void fc2() {
    load_weights(LAYER_TILES);
    ON_VECTORS(hidden_times_weights());
}
