// Scales the weights by the gate, on a top core. Then, on every core, it projects each row of the map's tiles, and adds
// the bias and the residual in float32.
//
// A row of the weights is one output channel, as in torch. So the gate scales their columns, and the map is multiplied
// by their transpose.

#include "api/compute/bcast.h"
#include "projection_layout.h"
#include "../common/vectors.h"

// Destination tiles.
constexpr uint32_t RESULT = 0;
constexpr uint32_t BIAS = 1;
constexpr uint32_t RESIDUAL = 2;

#ifdef TRISC_MATH
// Adds the bias and the residual to the result. The bias fills only rows 0 to 3 of its tile.
sfpi_inline void add_bias_and_residual() {
#pragma GCC unroll 32
    for (uint32_t v = 0; v < TILE_VECTORS; ++v) {
        const uint32_t bias_vector = top_vector(quarter_of(v));
        vFloat sum = vFloat(dst_reg[v]) + vFloat(dst_reg[BIAS * TILE_VECTORS + bias_vector]);
        if constexpr (HAS_RESIDUAL) {
            sum += vFloat(dst_reg[RESIDUAL * TILE_VECTORS + v]);
        }
        dst_reg[v] = sum;
    }
}
#endif

// Multiplies each row of cb::weights by cb::gate, into cb::gated.
ALWI void gate_weights() {
    mul_bcast_rows_init_short(cb::weights, cb::gate);
    cb_wait_front(cb::weights, INPUT_TILES);
    cb_wait_front(cb::gate, INPUT_TILES);
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        tile_regs_acquire();
        mul_tiles_bcast_rows(cb::weights, cb::gate, k, k, RESULT);
        pack_first_tile(cb::gated);
    }
}

// Makes one tile of cb::out from the next row of tiles in cb::map.
ALWI void project_row() {
    reconfig_data_format(cb::column_weights, cb::map);
    matmul_init(cb::map, cb::column_weights, /*transpose=*/true);
    cb_wait_front(cb::map, INPUT_TILES);
    tile_regs_acquire();
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        matmul_tiles(cb::map, cb::column_weights, k, k, RESULT);
    }
    cb_pop_front(cb::map, INPUT_TILES);

    copy_from(cb::bias, 0, BIAS);
    if constexpr (HAS_RESIDUAL) {
        cb_wait_front(cb::residual, 1);
        copy_from(cb::residual, 0, RESIDUAL);
        cb_pop_front(cb::residual, 1);
    }
    ON_VECTORS(add_bias_and_residual());
    pack_first_tile(cb::out);
}

void kernel_main() {
    compute_kernel_hw_startup(cb::weights, cb::gate, cb::gated);
    sigmoid_tile_init();  // no sigmoid is taken: this sets up the vector unit's addressing
    if (is_top_core()) {
        gate_weights();
    }

    pack_reconfig_data_format(cb::out);
    cb_wait_front(cb::bias, 1);
    cb_wait_front(cb::column_weights, INPUT_TILES);
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        project_row();
    }
}
