// Goes before an inspected compute kernel, and replaces the unpacker's and the packer's low-level calls with ones that
// tell buffers.h. The whole compute API is included after this, and so is built on the watched calls.
//
// A compute kernel is compiled three times, once for each of its processors, and each takes one section of this file.

#include "api/compute/common_globals.h"

extern uint32_t tt_l1_ptr* crta_l1_base;  // the common run-time arguments

// The math processor touches no buffer, so it keeps no books and ignores the marks.
#ifdef TRISC_MATH
namespace watch {
struct At {
    uint32_t site;
};
}  // namespace watch

// A launch that only counts work needs no result, so it leaves out the vector unit's functions, to be quicker.
#if WATCH_ONLY_COUNTS
#include "llk_math_eltwise_unary_sfpu_params.h"
#define _llk_math_eltwise_unary_sfpu_params_(...) void()
#endif
#endif  // TRISC_MATH

// The unpacker waits for pages, uses them and pops them.
#ifdef TRISC_UNPACK
#define WATCH_PROCESSOR 2
#include "llk_io_unpack.h"
#include "llk_unpack_A_api.h"
#include "llk_unpack_AB_api.h"
#include "llk_unpack_AB_matmul_api.h"
#include "llk_unpack_AB_reduce_api.h"
#include "llk_unpack_tilize_api.h"
#include "buffers.h"

namespace watch {
// So many tiles are about to be unpacked, from tile `first` on. Each counts as work.
inline void unpacking(uint32_t buffer, uint32_t first, uint32_t tiles = 1) {
    using_pages(buffer, first + tiles);
    report().tile_passes = report().tile_passes + tiles;
}
}  // namespace watch

inline void watched_wait(int buffer, int32_t pages) {
    llk_wait_tiles(buffer, pages);
    watch::waited(buffer, pages);
}

inline void watched_pop(int32_t buffer, int32_t pages) {
    watch::popping(buffer, pages);
    llk_pop_tiles(buffer, pages);
}

template <auto... options>
void watched_unpack(uint32_t buffer, uint32_t tile) {
    watch::unpacking(buffer, tile);
    llk_unpack_A<options...>(buffer, tile);
}

template <auto... options>
void watched_unpack_block(uint32_t buffer, uint32_t first, uint32_t tiles) {
    watch::unpacking(buffer, first, tiles);
    llk_unpack_A_block<options...>(buffer, first, tiles);
}

// The two operands go through together, so they count as one tile's work.
template <auto... options>
void watched_unpack_pair(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b, uint32_t row = 0) {
    watch::unpacking(buffer_a, tile_a);
    watch::using_pages(buffer_b, tile_b + 1);
    llk_unpack_AB<options...>(buffer_a, buffer_b, tile_a, tile_b, row);
}

template <auto... options>
void watched_unpack_reduce(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b) {
    watch::unpacking(buffer_a, tile_a);
    watch::using_pages(buffer_b, tile_b + 1);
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
    const uint32_t last_tile_a = tile_a + (rows - 1) * depth;
    watch::using_pages(buffer_a, last_tile_a + 1);
    watch::using_pages(buffer_b, tile_b + columns);
    watch::report().tile_products = watch::report().tile_products + rows * columns;
    llk_unpack_AB_matmul(buffer_a, buffer_b, tile_a, tile_b, columns, rows, depth);
}

inline void watched_tilize(uint32_t buffer, uint32_t tiles, uint32_t first = 0) {
    watch::unpacking(buffer, first, tiles);
    llk_unpack_tilize_block(buffer, tiles, first);
}

#define llk_wait_tiles watched_wait
#define llk_pop_tiles watched_pop
#define llk_unpack_A watched_unpack
#define llk_unpack_A_block watched_unpack_block
#define llk_unpack_AB watched_unpack_pair
#define llk_unpack_AB_reduce watched_unpack_reduce
#define llk_unpack_AB_matmul watched_unpack_matmul
#define llk_unpack_tilize_block watched_tilize
#endif  // TRISC_UNPACK

// The packer reserves pages, fills them and pushes them.
#ifdef TRISC_PACK
#define WATCH_PROCESSOR 3
#include "llk_io_pack.h"
#include "llk_pack_tile_api.h"
#include "buffers.h"

namespace watch {
// So many tiles are about to be packed. They follow the last ones, unless the kernel has placed them at `index`.
inline void packing(uint32_t buffer, bool placed, uint32_t index, uint32_t tiles) {
    const LocalCBInterface& fifo = get_local_cb_interface(buffer);
    const uint32_t first = placed ? index : fifo.fifo_wr_tile_ptr / fifo.fifo_page_size;
    filling(buffer, first + tiles);
}
}  // namespace watch

template <auto... options>
void watched_reserve(int32_t buffer, int32_t pages) {
    llk_wait_for_free_tiles<options...>(buffer, pages);
    watch::reserved(buffer, pages);
}

template <auto... options>
void watched_push(int32_t buffer, int32_t pages) {
    watch::pushing(buffer, pages);
    llk_push_tiles<options...>(buffer, pages);
}

template <bool float32_dest, bool placed = false, auto... options>
void watched_pack(uint32_t dest_tile, uint32_t buffer, uint32_t index = 0) {
    watch::packing(buffer, placed, index, 1);
    llk_pack<float32_dest, placed, options...>(dest_tile, buffer, index);
}

template <bool float32_dest, bool placed = false, auto... options>
void watched_pack_block(uint32_t first_dest_tile, uint32_t buffer, uint32_t tiles, uint32_t index = 0) {
    watch::packing(buffer, placed, index, tiles);
    llk_matmul_pack<float32_dest, placed, options...>(first_dest_tile, buffer, tiles, index);
}

#define llk_wait_for_free_tiles watched_reserve
#define llk_push_tiles watched_push
#define llk_pack watched_pack
#define llk_matmul_pack watched_pack_block
#endif  // TRISC_PACK
