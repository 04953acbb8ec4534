// Reads each of this core's rows of tiles: the wide map into cb::map, and the block's input into cb::residual.

#include "projection_layout.h"
#include "../common/transfers.h"

// Clears the right half of the map's tile at this address.
// Tile padding may hold anything, and not every unit makes zero of NaN times a zero weight.
inline void clear_right_faces(uint32_t tile) {
    const uint32_t face_bytes = get_tile_size(cb::map) / TILE_FACES;
    fill_with_zeros(tile + face_bytes, face_bytes);
    fill_with_zeros(tile + 3 * face_bytes, face_bytes);
    noc_async_read_barrier();
}

void kernel_main() {
    const auto x = tensor::x();
    const auto residual = tensor::residual();
    const uint32_t tile_bytes = get_tile_size(cb::map);
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        cb_reserve_back(cb::map, INPUT_TILES);
        const uint32_t map_tiles = get_write_ptr(cb::map);
        for (uint32_t k = 0; k < INPUT_TILES; ++k) {
            noc_async_read_page(row * INPUT_TILES + k, x, map_tiles + k * tile_bytes);
        }
        if constexpr (HAS_RESIDUAL) {
            cb_reserve_back(cb::residual, 1);
            noc_async_read_page(row * OUTPUT_TILES + output_column(), residual, get_write_ptr(cb::residual));
        }
        noc_async_read_barrier();

        if constexpr (ENDS_IN_HALF_A_TILE) {
            clear_right_faces(map_tiles + (INPUT_TILES - 1) * tile_bytes);
        }
        cb_push_back(cb::map, INPUT_TILES);
        if constexpr (HAS_RESIDUAL) {
            cb_push_back(cb::residual, 1);
        }
    }
}
