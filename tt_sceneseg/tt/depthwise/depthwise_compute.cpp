// For each tile: cb::rows times each tap, summed in float32 -> bias, SiLU -> cb::out.
// Then cb::out -> the band's sum, and on the plane's first core, all its bands' sums -> the mean.

#include "api/compute/bcast.h"
#include "api/compute/eltwise_binary.h"
#include "depthwise_layout.h"
#include "../common/vectors.h"

constexpr uint32_t BIAS = 2;  // the destination tile after the sums

#ifdef TRISC_MATH
// A flat tile is 16 quads of four positions. A quad is two vectors: its even channels, and its odd ones.
constexpr uint32_t QUADS = POSITIONS / 4;
constexpr uint32_t vector(uint32_t quad, uint32_t odd) { return 2 * quad + odd; }

sfpi_inline vFloat first_positions(vFloat quad, uint32_t count) {
    v_if (sfpi::vInt(sfpi::vConstTileId) >= int32_t(16 * count)) {  // which is twice the lane's number
        quad = 0.0f;
    }
    v_endif;
    return quad;
}

struct Four {
    uint32_t a, b, c, d;
};

// Result i has position i of each of the four quads.
sfpi_inline void transpose(uint32_t odd, Four from, Four to) {
    vFloat a = dst_reg[vector(from.a, odd)], b = dst_reg[vector(from.b, odd)];
    vFloat c = dst_reg[vector(from.c, odd)], d = dst_reg[vector(from.d, odd)];
    sfpi::subvec_transp(a, b, c, d);
    dst_reg[vector(to.a, odd)] = a;
    dst_reg[vector(to.b, odd)] = b;
    dst_reg[vector(to.c, odd)] = c;
    dst_reg[vector(to.d, odd)] = d;
}

// At stride 2: the even positions of two tiles, as one tile.
sfpi_inline void keep_even_positions() {
#pragma GCC unroll 8
    for (uint32_t step = 0; step < 8; ++step) {
        const uint32_t q = step / 2 * 8, odd = step % 2;
        const Four evens{q, q + 2, q + 4, q + 6}, odds{q + 1, q + 3, q + 5, q + 7};
        transpose(odd, evens, evens);  // q now has positions 0, 8, 16 and 24 of the 32; q + 4 has 2, 10, 18 and 26
        transpose(odd, odds, odds);    // q + 1 has 4, 12, 20 and 28; q + 5 has 6, 14, 22 and 30
        transpose(odd, {q, q + 4, q + 1, q + 5}, {q / 2, q / 2 + 1, q / 2 + 2, q / 2 + 3});
    }
}

// Spare positions hold sums of whatever lay beside the image. They become zero, and so stay out of the mean.
sfpi_inline void activate(uint32_t tile, uint32_t rows) {
    for (uint32_t quad = 0; quad < QUADS; ++quad) {
        const uint32_t position = tile * POSITIONS + 4 * quad, x = position % PITCH;
        const bool is_spare = position / PITCH >= rows || x >= OUT_WIDTH;
#pragma GCC unroll 2
        for (uint32_t odd = 0; odd < 2; ++odd) {
            if (is_spare) {
                dst_reg[vector(quad, odd)] = vFloat(0.0f);
                continue;
            }
            const vFloat sum = vFloat(dst_reg[vector(quad, odd)]) + vFloat(dst_reg[BIAS * TILE_VECTORS + odd]);
            const vFloat y = sum * logistic(sum);
            dst_reg[vector(quad, odd)] = y;
            if (OUT_WIDTH % 4 && x + 4 > OUT_WIDTH) {
                dst_reg[vector(quad, odd)] = first_positions(y, OUT_WIDTH % 4);
            }
        }
    }
}

// The sum of the first COUNT positions, times `scale`, into the first.
template <uint32_t COUNT>
sfpi_inline void sum_positions(float scale) {
#pragma GCC unroll 2
    for (uint32_t odd = 0; odd < 2; ++odd) {
        vFloat a = 0.0f;
#pragma GCC unroll 16
        for (uint32_t quad = 0; quad < COUNT / 4; ++quad) {
            a += vFloat(dst_reg[vector(quad, odd)]);
        }
        if constexpr (COUNT % 4) {
            a += first_positions(dst_reg[vector(COUNT / 4, odd)], COUNT % 4);
        }
        vFloat b = a, c = a, d = a;
        sfpi::subvec_transp(a, b, c, d);
        dst_reg[odd] = (a + b + c + d) * scale;
    }
}
#endif

// The matrix unit adds each elementwise product to its destination.
ALWI void convolve(uint32_t tile) {
    reconfig_data_format(cb::rows, cb::weights);
    mul_bcast_rows_init_short(cb::rows, cb::weights);
    for (uint32_t half = 0; half < STRIDE; ++half) {
        for (uint32_t ky = 0; ky < SIZE; ++ky) {
            const uint32_t start = input_position(ky) + (STRIDE * tile + half) * POSITIONS;
            for (uint32_t kx = 0; kx < SIZE; ++kx) {
                mul_tiles_bcast_rows(cb::rows, cb::weights, start + kx, weight_position(ky * SIZE + kx), half);
            }
        }
    }
}

ALWI void sum_band(uint32_t tiles) {
    reconfig_data_format(cb::out, cb::out);
    pack_reconfig_data_format(cb::sum);
    add_tiles_init(cb::out, cb::out, /*accumulate=*/true);
    cb_wait_front(cb::out, tiles);
    tile_regs_acquire();
    for (uint32_t tile = 0; tile < tiles; ++tile) {
        add_tiles(cb::out, cb::out, tile, tile, 0);
    }
    ON_VECTORS(sum_positions<POSITIONS>(0.5f));  // each tile was added twice
    pack_first_tile(cb::sum);
}

ALWI void average_bands() {
    cb_wait_front(cb::sums, 1);
    tile_regs_acquire();
    copy_from(cb::sums, 0, 0);
    ON_VECTORS(sum_positions<BANDS>(1.0f / (OUT_HEIGHT * OUT_WIDTH)));
    pack_first_tile(cb::mean);
}

void kernel_main() {
    const uint32_t rows = band_rows(), tiles = band_tiles();
    compute_kernel_hw_startup(cb::rows, cb::weights, cb::out);
    sigmoid_tile_init();
    cb_wait_front(cb::weights, POSITIONS);
    cb_wait_front(cb::bias, 1);
    cb_wait_front(cb::rows, ROW_PAGES);
    for (uint32_t tile = 0; tile < tiles; ++tile) {
        tile_regs_acquire();
        convolve(tile);
        copy_from(cb::bias, 0, BIAS);
        if constexpr (STRIDE == 2) {
            ON_VECTORS(keep_even_positions());
        }
        ON_VECTORS(activate(tile, rows));
        pack_first_tile(cb::out);
    }
    sum_band(tiles);
    if (band() == 0) {
        average_bands();
    }
}
