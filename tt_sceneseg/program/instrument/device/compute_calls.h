// Goes before an inspected compute kernel, and replaces its processors' low-level calls with ones that
// record themselves. The whole compute API is included after this, and so is built on the watched calls.
//
// A compute kernel is compiled three times, once for each of its processors, and each takes one section of this file.

#include "sites.h"
#include "api/compute/common_globals.h"

// The math processor takes the destination registers, fills them, and hands them to the packer.
#ifdef TRISC_MATH
#include "llk_math_common_api.h"
#include "log.h"

namespace watch {

using AtWait = At;

inline void start() { open_log(); }
inline void finish() { close_log(0); }

WATCH_HOOK void note(Kind kind) { record({kind, 0, 0, current_site}); }

}  // namespace watch

inline void watched_acquire() {
    watch::note(watch::TAKE_REGISTERS);
    llk_math_wait_for_dest_available();
}

template <auto... options>
void watched_commit() {
    watch::note(watch::HAND_OVER_REGISTERS);
    llk_math_wait_for_dest_available();  // in case the kernel has not: ttsim would stop, and the record be lost
    llk_math_dest_section_done<options...>();
}

#define llk_math_wait_for_dest_available watched_acquire
#define llk_math_dest_section_done watched_commit

// A launch that only counts work needs no result, so it leaves out the vector unit's functions, to be quicker.
#ifdef WATCH_ONLY_COUNTS
#include "llk_math_eltwise_unary_sfpu_params.h"
#define _llk_math_eltwise_unary_sfpu_params_(...) void()
#endif
#endif  // TRISC_MATH

// The unpacker waits for pages, uses them and pops them.
#ifdef TRISC_UNPACK
#include "llk_io_unpack.h"
#include "llk_unpack_A_api.h"
#include "llk_unpack_AB_api.h"
#include "llk_unpack_AB_matmul_api.h"
#include "llk_unpack_AB_reduce_api.h"
#include "llk_unpack_tilize_api.h"
#include "tiles.h"

namespace watch {

using AtWait = At;

// So many tiles are about to be unpacked, from tile `first` on. Each counts as work.
inline void unpacking(uint32_t buffer, uint32_t first, uint32_t tiles = 1) {
    note_tiles(UNPACK_TILES, buffer, first, tiles, /*passes=*/tiles);
}

// The same for a second operand. It goes through with the first, and so is no work of its own.
inline void unpacking_beside(uint32_t buffer, uint32_t first, uint32_t tiles = 1) {
    note_tiles(UNPACK_TILES, buffer, first, tiles);
}

}  // namespace watch

inline void watched_wait(int buffer, int32_t pages) {
    llk_wait_tiles(buffer, pages);
    watch::note_pages(watch::WAIT, buffer, pages);
}

inline void watched_pop(int32_t buffer, int32_t pages) {
    watch::note_pages(watch::POP, buffer, pages);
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

template <auto... options>
void watched_unpack_pair(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b, uint32_t row = 0) {
    watch::unpacking(buffer_a, tile_a);
    watch::unpacking_beside(buffer_b, tile_b);
    llk_unpack_AB<options...>(buffer_a, buffer_b, tile_a, tile_b, row);
}

template <auto... options>
void watched_unpack_reduce(uint32_t buffer_a, uint32_t buffer_b, uint32_t tile_a, uint32_t tile_b) {
    watch::unpacking(buffer_a, tile_a);
    watch::unpacking_beside(buffer_b, tile_b);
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
    const uint32_t span_of_a = (rows - 1) * depth + 1;
    watch::note_tiles(watch::UNPACK_TILES, buffer_a, tile_a, span_of_a, /*passes=*/0, /*products=*/rows * columns);
    watch::unpacking_beside(buffer_b, tile_b, columns);
    llk_unpack_AB_matmul(buffer_a, buffer_b, tile_a, tile_b, columns, rows, depth);
}

// Rows may lie in pages of any size, so all that is certain is that the first page is used.
inline void watched_tilize(uint32_t buffer, uint32_t tiles, uint32_t first = 0) {
    watch::note_tiles(watch::UNPACK_TILES, buffer, /*first=*/0, /*tiles=*/1, /*passes=*/tiles);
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

// The packer takes the destination registers, reserves pages, fills them and pushes them.
#ifdef TRISC_PACK
#include "llk_io_pack.h"
#include "llk_pack_common_api.h"
#include "llk_pack_tile_api.h"
#include "tiles.h"

namespace watch {

// The packer runs the kernel's waits too, and does nothing in them. What it packs afterwards comes from the pages that
// the unpacker has waited for there, so the host must know where in its log each wait lies.
struct AtWait : At {
    AtWait(uint32_t site) : At(site) { note(PASSED_WAIT); }
};

// So many tiles are about to be packed. They follow the last ones, unless the kernel has placed them at `index`.
inline void packing(uint32_t buffer, bool placed, uint32_t index, uint32_t tiles) {
    const LocalCBInterface& fifo = get_local_cb_interface(buffer);
    const uint32_t first = placed ? index : fifo.fifo_wr_tile_ptr / fifo.fifo_page_size;
    note_tiles(PACK_TILES, buffer, first, tiles);
}

}  // namespace watch

template <auto... options>
void watched_reserve(int32_t buffer, int32_t pages) {
    llk_wait_for_free_tiles<options...>(buffer, pages);
    watch::note_pages(watch::RESERVE, buffer, pages);
}

template <auto... options>
void watched_push(int32_t buffer, int32_t pages) {
    watch::note_pages(watch::PUSH, buffer, pages);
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

inline void watched_wait_for_math() {
    watch::note(watch::TAKE_REGISTERS);
    llk_packer_wait_for_math_done();
}

template <auto... options>
void watched_release() {
    watch::note(watch::HAND_OVER_REGISTERS);
    llk_packer_wait_for_math_done();  // in case the kernel has not: ttsim would stop, and the record be lost
    llk_pack_dest_section_done<options...>();
}

// Some kernels wait for the math processor with the instruction itself.
#undef TTI_SEMWAIT
#define TTI_SEMWAIT(...)                               \
    ({                                                 \
        watch::note(watch::TAKE_REGISTERS);            \
        INSTRUCTION_WORD(TT_OP_SEMWAIT(__VA_ARGS__)); \
    })

#define llk_packer_wait_for_math_done watched_wait_for_math
#define llk_pack_dest_section_done watched_release
#define llk_wait_for_free_tiles watched_reserve
#define llk_push_tiles watched_push
#define llk_pack watched_pack
#define llk_matmul_pack watched_pack_block
#endif  // TRISC_PACK
