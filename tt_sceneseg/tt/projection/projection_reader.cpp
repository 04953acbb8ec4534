// For each row of tiles: the wide map -> cb::map, and the block's input -> cb::residual.

#include "projection_layout.h"
#include "../common/transfers.h"

// Tile padding may hold anything, and NaN times a zero weight is not zero.
inline void clear_right_faces(uint32_t tile) {
    const uint32_t face = get_tile_size(cb::map) / 4;
    fill_with_zeros(tile + face, face);
    fill_with_zeros(tile + 3 * face, face);
    noc_async_read_barrier();
}

void kernel_main() {
    const auto x = tensor::x();
    const auto residual = tensor::residual();
    const uint32_t tile_bytes = get_tile_size(cb::map);
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        cb_reserve_back(cb::map, INPUT_TILES);
        const uint32_t tiles = get_write_ptr(cb::map);
        for (uint32_t k = 0; k < INPUT_TILES; ++k) {
            noc_async_read_page(row * INPUT_TILES + k, x, tiles + k * tile_bytes);
        }
        if constexpr (HAS_RESIDUAL) {
            cb_reserve_back(cb::residual, 1);
            noc_async_read_page(row * OUTPUT_TILES + output_column(), residual, get_write_ptr(cb::residual));
        }
        noc_async_read_barrier();
        if constexpr (ENDS_IN_HALF_A_TILE) {
            clear_right_faces(tiles + (INPUT_TILES - 1) * tile_bytes);
        }
        cb_push_back(cb::map, INPUT_TILES);
        if constexpr (HAS_RESIDUAL) {
            cb_push_back(cb::residual, 1);
        }
    }
}
