// The unpacker waits for pages, uses them and pops them.

#include "cunpack_common.h"
#include "tiles.h"

// Before each tile, the processor spins until the unpacker can take it. That depends on the others, and is not counted.
#define wait_for_next_context(contexts) (watch::Pause(), wait_for_next_context(contexts))

#include "experimental/llk_unpack_fast_tilize_api.h"
#include "llk_io_unpack.h"
#include "llk_unpack_A_api.h"
#include "llk_unpack_AB_api.h"
#include "llk_unpack_AB_matmul_api.h"
#include "llk_unpack_AB_reduce_api.h"
#include "llk_unpack_tilize_api.h"

namespace watch {

using AtWait = At;

// So many tiles are about to be unpacked, from tile `first` on.
WATCH_HOOK void unpacking(uint32_t buffer, uint32_t first, uint32_t tiles) {
    const bool is_to_dest = unpack_dst_format[buffer] == uint32_t(DataFormat::Float32);
    note_tiles(UNPACK_TILES, buffer, first, tiles);
    note_work(is_to_dest ? UNPACK_TO_DEST : UNPACK_TILE, tiles, tiles * unpack_tile_size[buffer]);
}

// One tile of each of two buffers is about to be unpacked.
WATCH_HOOK void unpacking_pair(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b) {
    note_tiles(UNPACK_TILES, buffer_a, tile_a, 1);
    note_tiles(UNPACK_TILES, buffer_b, tile_b, 1);
    note_work(UNPACK_TILE, 1, unpack_tile_size[buffer_a], unpack_tile_size[buffer_b]);
}

// Rows may lie in pages of any size, so all that is certain is that the first page is used.
WATCH_HOOK void tilizing(uint32_t buffer, uint32_t tiles) {
    note_tiles(UNPACK_TILES, buffer, /*first=*/0, /*tiles=*/1);
    note_work(UNPACK_TILE, tiles, tiles * unpack_tile_size[buffer]);
}

}  // namespace watch

inline void watched_wait(int buffer, int32_t pages) {
    watch::Pause pause;
    watch::record_gathered();
    const uint32_t began = watch::clock();
    llk_wait_tiles(buffer, pages);
    watch::note_pages(watch::WAIT, buffer, pages, began);
}

inline void watched_pop(int32_t buffer, int32_t pages) {
    watch::Pause(), watch::note_pages(watch::POP, buffer, pages);
    llk_pop_tiles(buffer, pages);
}

template <auto... options>
void watched_unpack(uint32_t buffer, uint32_t tile) {
    watch::Pause(), watch::unpacking(buffer, tile, 1);
    llk_unpack_A<options...>(buffer, tile);
}

template <auto... options>
void watched_unpack_block(uint32_t buffer, uint32_t first, uint32_t tiles) {
    watch::Pause(), watch::unpacking(buffer, first, tiles);
    llk_unpack_A_block<options...>(buffer, first, tiles);
}

template <auto... options>
void watched_unpack_pair(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b, uint32_t row = 0) {
    watch::Pause(), watch::unpacking_pair(buffer_a, buffer_b, tile_a, tile_b);
    llk_unpack_AB<options...>(buffer_a, buffer_b, tile_a, tile_b, row);
}

template <auto... options>
void watched_unpack_reduce(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b) {
    watch::Pause(), watch::unpacking_pair(buffer_a, buffer_b, tile_a, tile_b);
    llk_unpack_AB_reduce<options...>(buffer_a, buffer_b, tile_a, tile_b);
}

// One call multiplies a column of `rows` tiles of A, which lie `depth` apart, by a row of `columns` tiles of B.
inline void watched_unpack_matmul(
    uint32_t buffer_a,
    uint32_t buffer_b,
    uint32_t tile_a,
    uint32_t tile_b,
    uint32_t columns = 1,
    uint32_t rows = 1,
    uint32_t depth = 1) {
    {
        watch::Pause pause;
        watch::note_tiles(watch::UNPACK_TILES, buffer_a, tile_a, (rows - 1) * depth + 1);
        watch::note_tiles(watch::UNPACK_TILES, buffer_b, tile_b, columns);
        watch::note_work(
            watch::UNPACK_TILE, rows * columns, rows * unpack_tile_size[buffer_a], columns * unpack_tile_size[buffer_b]);
    }
    llk_unpack_AB_matmul(buffer_a, buffer_b, tile_a, tile_b, columns, rows, depth);
}

inline void watched_tilize(uint32_t buffer, uint32_t tiles, uint32_t first = 0) {
    watch::Pause(), watch::tilizing(buffer, tiles);
    llk_unpack_tilize_block(buffer, tiles, first);
}

inline void watched_fast_tilize(uint32_t buffer, uint32_t first, uint32_t tiles, uint32_t first_column = 0) {
    watch::Pause(), watch::tilizing(buffer, tiles);
    llk_unpack_fast_tilize_block(buffer, first, tiles, first_column);
}

#define llk_wait_tiles watched_wait
#define llk_pop_tiles watched_pop
#define llk_unpack_A watched_unpack
#define llk_unpack_A_block watched_unpack_block
#define llk_unpack_AB watched_unpack_pair
#define llk_unpack_AB_reduce watched_unpack_reduce
#define llk_unpack_AB_matmul watched_unpack_matmul
#define llk_unpack_tilize_block watched_tilize
#define llk_unpack_fast_tilize_block watched_fast_tilize
