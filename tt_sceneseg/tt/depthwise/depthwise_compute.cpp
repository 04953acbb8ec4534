// Makes each tile of the band: it multiplies cb::rows by each tap, sums the products in float32, adds the bias, and
// applies SiLU. Then it sums the band's output. The plane's first core also turns all the bands' sums into the mean.
//
// The packer's thread does each tile's vector work, so that it overlaps the next tile's products.

#include "api/compute/bcast.h"
#include "api/compute/eltwise_binary.h"
#include "depthwise_layout.h"
#include "../common/activation.h"
#include "../common/vectors.h"

// Destination tiles. At stride 2, the sums fill tile 1 as well until their even positions have been picked.
constexpr uint32_t RESULT = 0;
constexpr uint32_t BIAS = 2;

#if defined(TRISC_MATH) || defined(TRISC_PACK)
// A quad is four consecutive positions. It is two vectors: its even channels, and its odd ones.
constexpr uint32_t QUAD_POSITIONS = VECTOR_ROWS;
constexpr uint32_t QUADS = POSITIONS / QUAD_POSITIONS;  // in a tile
constexpr uint32_t vector(uint32_t quad, uint32_t odd) { return 2 * quad + odd; }

// Returns one vector of a quad with only its first `count` positions. The others are zero.
sfpi_inline vFloat first_positions(vFloat quad, uint32_t count) {
    // vConstTileId is twice the lane's number.
    v_if (sfpi::vInt(sfpi::vConstTileId) >= int32_t(2 * ROW_LANES * count)) {
        quad = 0.0f;
    }
    v_endif;
    return quad;
}

struct FourQuads {
    uint32_t a, b, c, d;
};

// Transposes the even or the odd channels of four quads: quad i of `to` gets position i of each quad of `from`.
sfpi_inline void transpose(uint32_t odd, FourQuads from, FourQuads to) {
    vFloat a = dst_reg[vector(from.a, odd)];
    vFloat b = dst_reg[vector(from.b, odd)];
    vFloat c = dst_reg[vector(from.c, odd)];
    vFloat d = dst_reg[vector(from.d, odd)];
    sfpi::subvec_transp(a, b, c, d);
    dst_reg[vector(to.a, odd)] = a;
    dst_reg[vector(to.b, odd)] = b;
    dst_reg[vector(to.c, odd)] = c;
    dst_reg[vector(to.d, odd)] = d;
}

// Packs the even positions of two tiles into the first, for stride 2.
// Each run of eight quads, which starts at quad q and has 32 positions, becomes four quads.
sfpi_inline void keep_even_positions() {
    constexpr uint32_t RUN_QUADS = 8;
    constexpr uint32_t RUNS = 2 * QUADS / RUN_QUADS;
#pragma GCC unroll 8
    for (uint32_t half_run = 0; half_run < 2 * RUNS; ++half_run) {
        const uint32_t q = half_run / 2 * RUN_QUADS;
        const uint32_t odd = half_run % 2;

        // Afterwards, quad q has positions 0, 8, 16 and 24 of the run, and quad q + 4 has 2, 10, 18 and 26.
        const FourQuads even_quads{q, q + 2, q + 4, q + 6};
        transpose(odd, even_quads, even_quads);

        // Afterwards, quad q + 1 has positions 4, 12, 20 and 28, and quad q + 5 has 6, 14, 22 and 30.
        const FourQuads odd_quads{q + 1, q + 3, q + 5, q + 7};
        transpose(odd, odd_quads, odd_quads);

        const FourQuads even_positions{q, q + 4, q + 1, q + 5};
        const FourQuads packed{q / 2, q / 2 + 1, q / 2 + 2, q / 2 + 3};
        transpose(odd, even_positions, packed);
    }
}

sfpi_inline void add_bias() {
    const vFloat of_even_channels = dst_reg[BIAS * TILE_VECTORS];
    const vFloat of_odd_channels = dst_reg[BIAS * TILE_VECTORS + 1];
#pragma GCC unroll 16
    for (uint32_t quad = 0; quad < QUADS; ++quad) {
        const vFloat even = vFloat(dst_reg[vector(quad, 0)]) + of_even_channels;
        const vFloat odd = vFloat(dst_reg[vector(quad, 1)]) + of_odd_channels;
        dst_reg[vector(quad, 0)] = even;
        dst_reg[vector(quad, 1)] = odd;
    }
}

// The spare positions of a tile hold sums of whatever lay beside the image, or below a band of `rows` rows.
// Makes them zero, which SiLU leaves as it is. So they stay out of the mean.
sfpi_inline void clear_spare_positions(uint32_t tile, uint32_t rows) {
    constexpr uint32_t IN_LAST_QUAD = OUT_WIDTH % QUAD_POSITIONS;  // a row's pixels beyond its whole quads
    const uint32_t first = tile * POSITIONS;
    const auto clear = [first](uint32_t from, uint32_t to) {
#pragma GCC unroll 0
        for (uint32_t position = std::max(from, first); position < smaller_of(to, first + POSITIONS); position += QUAD_POSITIONS) {
            const uint32_t quad = (position - first) / QUAD_POSITIONS;
            dst_reg[vector(quad, 0)] = vFloat(0.0f);
            dst_reg[vector(quad, 1)] = vFloat(0.0f);
        }
    };
#pragma GCC unroll 0
    for (uint32_t row = first / PITCH; row < rows && row * PITCH < first + POSITIONS; ++row) {
        const uint32_t last_quad = row * PITCH + OUT_WIDTH - IN_LAST_QUAD;  // its first position
        if (IN_LAST_QUAD > 0 && last_quad - first < POSITIONS) {
            const uint32_t quad = (last_quad - first) / QUAD_POSITIONS;
            dst_reg[vector(quad, 0)] = first_positions(dst_reg[vector(quad, 0)], IN_LAST_QUAD);
            dst_reg[vector(quad, 1)] = first_positions(dst_reg[vector(quad, 1)], IN_LAST_QUAD);
        }
        clear(last_quad + (IN_LAST_QUAD > 0) * QUAD_POSITIONS, (row + 1) * PITCH);
    }
    clear(rows * PITCH, first + POSITIONS);
}

// Adds up the first COUNT positions of the result, and puts that sum times `scale` into its first position.
template <uint32_t COUNT>
sfpi_inline void sum_positions(float scale) {
    constexpr uint32_t WHOLE_QUADS = COUNT / QUAD_POSITIONS;
    constexpr uint32_t IN_LAST_QUAD = COUNT % QUAD_POSITIONS;
#pragma GCC unroll 2
    for (uint32_t odd = 0; odd < 2; ++odd) {
        vFloat a = 0.0f;
#pragma GCC unroll 16
        for (uint32_t quad = 0; quad < WHOLE_QUADS; ++quad) {
            a += vFloat(dst_reg[vector(quad, odd)]);
        }
        if constexpr (IN_LAST_QUAD > 0) {
            a += first_positions(dst_reg[vector(WHOLE_QUADS, odd)], IN_LAST_QUAD);
        }

        // The four rows of `a` remain to be added. Transposing four copies gives each row a vector of its own.
        vFloat b = a;
        vFloat c = a;
        vFloat d = a;
        sfpi::subvec_transp(a, b, c, d);
        dst_reg[vector(0, odd)] = (a + b + c + d) * scale;
    }
}
#endif

// Sums the products of all the taps for one output tile, into STRIDE destination tiles.
// The matrix unit adds each elementwise product to its destination.
ALWI void convolve(uint32_t tile) {
    reconfig_data_format(cb::rows, cb::weights);
    mul_bcast_rows_init_short(cb::rows, cb::weights);
    for (uint32_t parity = 0; parity < STRIDE; ++parity) {
        cb_wait_front(buffer_of(parity), positions_for(tile));
    }
#pragma GCC unroll 0
    for (uint32_t half = 0; half < STRIDE; ++half) {
#pragma GCC unroll 0
        for (uint32_t ky = 0; ky < SIZE; ++ky) {
            const uint32_t start = input_position(ky) + (STRIDE * tile + half) * POSITIONS;
            for (uint32_t kx = 0; kx < SIZE; ++kx) {
                mul_tiles_bcast_rows(buffer_of(ky), cb::weights, start + kx, weight_position(ky * SIZE + kx), RESULT + half);
            }
        }
    }
}

// Turns the sums in the destination registers into a tile of cb::out.
ALWI void finish(uint32_t tile, uint32_t rows) {
    tile_regs_commit();
    cb_reserve_back(cb::out, 1);
    take_registers_for_vectors();
    if constexpr (STRIDE == 2) {
        ON_PACKERS_VECTORS(keep_even_positions());
    }
    ON_PACKERS_VECTORS(add_bias(); clear_spare_positions(tile, rows));
    activate(RESULT);
    await_vectors();
    pack_tile(RESULT, cb::out);
    tile_regs_release();
    cb_push_back(cb::out, 1);
}

// Sums all the positions in cb::out into cb::sum.
ALWI void sum_band(uint32_t tiles) {
    reconfig_data_format(cb::out, cb::out);
    pack_reconfig_data_format(cb::sum);
    add_tiles_init(cb::out, cb::out, /*accumulate=*/true);
    cb_wait_front(cb::out, tiles);
    tile_regs_acquire();
#pragma GCC unroll 0
    for (uint32_t tile = 0; tile < tiles; ++tile) {
        add_tiles(cb::out, cb::out, tile, tile, RESULT);
    }
    MATH(SFPU_UNARY_INIT(unused));  // only now is the packer done with the vector unit
    ON_VECTORS(sum_positions<POSITIONS>(0.5f));  // each tile was added twice
    pack_first_tile(cb::sum);
}

// Turns cb::sums, which has a position for each band, into the plane's mean in cb::mean.
ALWI void average_bands() {
    cb_wait_front(cb::sums, 1);
    tile_regs_acquire();
    copy_from(cb::sums, 0, RESULT);
    ON_VECTORS(sum_positions<BANDS>(1.0f / (OUT_HEIGHT * OUT_WIDTH)));
    pack_first_tile(cb::mean);
}

void kernel_main() {
    const uint32_t rows = band_rows();
    const uint32_t tiles = band_tiles();
    compute_kernel_hw_startup(cb::rows, cb::weights, cb::out);
    activation_init();
    cb_wait_front(cb::weights, POSITIONS);
    cb_wait_front(cb::bias, 1);

#pragma GCC unroll 0
    for (uint32_t tile = 0; tile < tiles; ++tile) {
        tile_regs_acquire();
        convolve(tile);
        copy_from(cb::bias, 0, BIAS);
        finish(tile, rows);
    }

    sum_band(tiles);
    if (band() == 0) {
        average_bands();
    }
}
