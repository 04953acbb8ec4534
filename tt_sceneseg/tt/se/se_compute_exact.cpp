// fc1 and fc2 in float32 on the vector unit, which has no group alignment to lose bits in.
//
// Lanes can only be rotated within a row of eight, so the hidden units go in groups of eight, and the host stores
// the weights along the diagonals that eight rotations visit: [group][rotation][tile], one vector each.

#include "se_compute.h"

constexpr uint32_t GROUPS = (HIDDEN + 7) / 8;

#ifdef TRISC_MATH
constexpr uint32_t weight(uint32_t group, uint32_t rotation, uint32_t tile) {
    return (group * 8 + rotation) * TILES + tile;
}
constexpr uint32_t SPARE = work(24);  // eight vectors that no row reaches, one for each group

// The row stays still and the sums rotate past it. Each lane row ends with a quarter of the group's sums.
sfpi_inline void row_times_weights() {
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const uint32_t at = work(4 * tile);
        dst_reg[at] = gather(dst_reg[at], dst_reg[at + 1], dst_reg[at + 2], dst_reg[at + 3]);
    }
#pragma GCC unroll 8
    for (uint32_t group = 0; group < 4 * HIDDEN_VECTORS; ++group) {
        vFloat sum = 0.0f;
#pragma GCC unroll 8
        for (uint32_t rotation = 0; rotation < (group < GROUPS ? 8 : 0); ++rotation) {
#pragma GCC unroll 8
            for (uint32_t tile = 0; tile < TILES; ++tile) {
                sum += vFloat(dst_reg[weight(group, rotation, tile)]) * vFloat(dst_reg[work(4 * tile)]);
            }
            sum = sfpi::subvec_shflror1(sum);
        }
        dst_reg[SPARE + group] = sum;
    }
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        const uint32_t at = SPARE + 4 * v;
        vFloat a = dst_reg[at], b = dst_reg[at + 1], c = dst_reg[at + 2], d = dst_reg[at + 3];
        sfpi::subvec_transp(a, b, c, d);
        dst_reg[work(v)] = (a + b) + (c + d);
    }
}

// The sums stay still and the hidden units rotate past them.
sfpi_inline void hidden_times_weights() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        spread(dst_reg[work(v)], SPARE + 4 * v);
    }
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        vFloat sum = 0.0f;
#pragma GCC unroll 8
        for (uint32_t group = 0; group < GROUPS; ++group) {
            vFloat hidden = dst_reg[SPARE + group];
#pragma GCC unroll 8
            for (uint32_t rotation = 0; rotation < 8; ++rotation) {
                sum += vFloat(dst_reg[weight(group, rotation, tile)]) * hidden;
                hidden = sfpi::subvec_shflror1(hidden);
            }
        }
        dst_reg[work(4 * tile + 2)] = sum;
    }
}
#endif

ALWI void load_weights(uint32_t first) {
    cb_wait_front(cb::weights, first + LAYER_TILES);
    for (uint32_t tile = 0; tile < LAYER_TILES; ++tile) {
        copy_tile(cb::weights, first + tile, tile);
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
