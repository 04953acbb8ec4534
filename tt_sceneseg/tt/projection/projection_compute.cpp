// On a top core: cb::weights times cb::gate -> cb::gated. A row of the weights is one output channel, as in torch.
// For each row of tiles: cb::map times the transpose of cb::shared, in float32 -> bias, residual -> cb::out.

#include "api/compute/bcast.h"
#include "projection_layout.h"
#include "../common/vectors.h"

constexpr uint32_t BIAS = 1, RESIDUAL = 2;  // destination tiles

#ifdef TRISC_MATH
sfpi_inline void add_bias_and_residual() {
#pragma GCC unroll 32
    for (uint32_t v = 0; v < TILE_VECTORS; ++v) {
        const uint32_t same_columns = v / FACE_VECTORS % 2 * FACE_VECTORS + v % 2;
        vFloat sum = vFloat(dst_reg[v]) + vFloat(dst_reg[BIAS * TILE_VECTORS + same_columns]);
        if constexpr (HAS_RESIDUAL) {
            sum += vFloat(dst_reg[RESIDUAL * TILE_VECTORS + v]);
        }
        dst_reg[v] = sum;
    }
}
#endif

ALWI void gate_weights() {
    mul_bcast_rows_init_short(cb::weights, cb::gate);
    cb_wait_front(cb::weights, INPUT_TILES);
    cb_wait_front(cb::gate, INPUT_TILES);
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        tile_regs_acquire();
        mul_tiles_bcast_rows(cb::weights, cb::gate, k, k, 0);
        pack_first_tile(cb::gated);
    }
}

ALWI void project_row() {
    reconfig_data_format(cb::shared, cb::map);
    matmul_init(cb::map, cb::shared, /*transpose=*/true);
    cb_wait_front(cb::map, INPUT_TILES);
    tile_regs_acquire();
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        matmul_tiles(cb::map, cb::shared, k, k, 0);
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
    sigmoid_tile_init();  // for the vector unit's addressing alone
    if (is_top_core()) {
        gate_weights();
    }
    pack_reconfig_data_format(cb::out);
    cb_wait_front(cb::bias, 1);
    cb_wait_front(cb::shared, INPUT_TILES);
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        project_row();
    }
}
