// Makes the tile of ones that the bias is multiplied by, and reads each of this core's rows of tiles into cb::map.

#include "pointwise_layout.h"
#include "../../program/stores.h"
#include "../common/transfers.h"

constexpr uint32_t WORD_VALUES = sizeof(uint32_t) / IN_BYTES;
constexpr uint32_t ROW_WORDS = FACE_SIDE / WORD_VALUES;  // of a face
constexpr uint32_t FACE_WORDS = FACE_SIDE * ROW_WORDS;

// Stores a word in the columns from FIRST to END of each row of a tile.
template <uint32_t FIRST, uint32_t END>
FORCE_INLINE void fill_columns(uint32_t tile, uint32_t value) {
    auto* words = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(tile);
    volatile tt_l1_ptr uint32_t* word = words;
#pragma GCC unroll 0
    for (uint32_t row = 0; row < TILE_SIDE; ++row) {
        const uint32_t start = row / FACE_SIDE * 2 * FACE_WORDS + row % FACE_SIDE * ROW_WORDS;
#pragma GCC unroll 32
        for (uint32_t column = FIRST; column < END; column += WORD_VALUES) {
            word = words + start + column / FACE_SIDE * FACE_WORDS + column % FACE_SIDE / WORD_VALUES;
            *word = value;
        }
    }
    await_store(word);
}

void kernel_main() {
    constexpr uint32_t ONES = IN_BYTES == 2 ? 0x3f803f80 : 0x3f800000;
    const uint32_t tile_bytes = get_tile_size(cb::map);
    fill_with_zeros(get_write_ptr(cb::ones), tile_bytes);
    noc_async_read_barrier();
    fill_columns<0, 2>(get_write_ptr(cb::ones), ONES);
    cb_push_back(cb::ones, 1);

    const auto x = tensor::x();
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        cb_reserve_back(cb::map, INPUT_TILES);
        const uint32_t tiles = get_write_ptr(cb::map);
        for (uint32_t k = 0; k < INPUT_TILES; ++k) {
            noc_async_read_page(row * INPUT_TILES + k, x, tiles + k * tile_bytes);
        }
        noc_async_read_barrier();
        if constexpr (INPUTS % TILE_SIDE > 0) {  // padding may hold NaN, which a zero weight is not sure to cancel
            fill_columns<INPUTS % TILE_SIDE, TILE_SIDE>(tiles + (INPUT_TILES - 1) * tile_bytes, 0);
        }
        cb_push_back(cb::map, INPUT_TILES);
    }
}
