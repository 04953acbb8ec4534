// The packer takes the destination registers, reserves pages, fills them and pushes them.

#include "experimental/llk_pack_fast_tilize_api.h"
#include "llk_io_pack.h"
#include "llk_pack_common_api.h"
#include "llk_pack_tile_api.h"
#include "llk_pack_untilize_api.h"
#include "tiles.h"

namespace watch {

// The packer runs the kernel's waits too, and does nothing in them. What it packs afterwards comes from the pages that
// the unpacker has waited for there, so the host must know where in its log each wait lies.
struct AtWait : At {
    __attribute__((always_inline)) AtWait(uint32_t site) : At(site) { Pause(), note(PASSED_WAIT); }
};

inline bool adds_to_l1;  // the packer adds each tile to what its page holds

// So many tiles are about to be packed, to pages that are not recorded.
WATCH_HOOK void packing_somewhere(uint32_t buffer, uint32_t tiles) {
    note_work(adds_to_l1 ? PACK_AND_ADD : PACK_TILE, tiles, tiles * pack_tile_size[buffer]);
}

// So many tiles are about to be packed. They follow the last ones, unless the kernel has placed them at `index`.
WATCH_HOOK void packing(uint32_t buffer, bool placed, uint32_t index, uint32_t tiles) {
    const LocalCBInterface& fifo = get_local_cb_interface(buffer);
    const uint32_t first = placed ? index : fifo.fifo_wr_tile_ptr / fifo.fifo_page_size;
    note_tiles(PACK_TILES, buffer, first, tiles);
    packing_somewhere(buffer, tiles);
}

}  // namespace watch

template <auto... options>
void watched_reserve(int32_t buffer, int32_t pages) {
    watch::Pause pause;
    watch::record_gathered();
    const uint32_t began = watch::clock();
    llk_wait_for_free_tiles<options...>(buffer, pages);
    watch::note_pages(watch::RESERVE, buffer, pages, began);
}

template <auto... options>
void watched_push(int32_t buffer, int32_t pages) {
    watch::Pause(), watch::note_pages(watch::PUSH, buffer, pages);
    llk_push_tiles<options...>(buffer, pages);
}

template <bool float32_dest, bool placed = false, auto... options>
void watched_pack(uint32_t dest_tile, uint32_t buffer, uint32_t index = 0) {
    watch::Pause(), watch::packing(buffer, placed, index, 1);
    llk_pack<float32_dest, placed, options...>(dest_tile, buffer, index);
}

template <bool float32_dest, bool placed = false, auto... options>
void watched_pack_block(uint32_t first_dest_tile, uint32_t buffer, uint32_t tiles, uint32_t index = 0) {
    watch::Pause(), watch::packing(buffer, placed, index, tiles);
    llk_matmul_pack<float32_dest, placed, options...>(first_dest_tile, buffer, tiles, index);
}

template <uint32_t columns = 8, auto... options, typename... Arguments>
void watched_untilize(uint32_t rows, uint32_t buffer, Arguments... arguments) {
    watch::Pause(), watch::packing_somewhere(buffer, rows * columns);
    llk_pack_untilize<columns, options...>(rows, buffer, arguments...);
}

inline void watched_fast_tilize(uint32_t first_dest_tile, uint32_t buffer, uint32_t tiles) {
    watch::Pause(), watch::packing_somewhere(buffer, tiles);
    llk_pack_fast_tilize_row_chunk(first_dest_tile, buffer, tiles);
}

inline void watched_add_to_l1(uint32_t adds) {
    watch::Pause(), watch::adds_to_l1 = adds;
    llk_pack_reconfig_l1_acc(adds);
}

inline void watched_wait_for_math() {
    watch::Pause(), watch::note(watch::TAKE_REGISTERS);
    llk_packer_wait_for_math_done();
}

template <auto... options>
void watched_release() {
    watch::Pause(), watch::note(watch::HAND_OVER_REGISTERS);
    llk_packer_wait_for_math_done();  // in case the kernel has not: ttsim would stop, and the record be lost
    llk_pack_dest_section_done<options...>();
}

// Some kernels wait for the math processor with the instruction itself.
#undef TTI_SEMWAIT
#define TTI_SEMWAIT(...)                                    \
    ({                                                      \
        watch::Pause(), watch::note(watch::TAKE_REGISTERS); \
        INSTRUCTION_WORD(TT_OP_SEMWAIT(__VA_ARGS__));       \
    })

#define llk_packer_wait_for_math_done watched_wait_for_math
#define llk_pack_dest_section_done watched_release
#define llk_wait_for_free_tiles watched_reserve
#define llk_push_tiles watched_push
#define llk_pack watched_pack
#define llk_matmul_pack watched_pack_block
#define llk_pack_untilize watched_untilize
#define llk_pack_fast_tilize_row_chunk watched_fast_tilize
#define llk_pack_reconfig_l1_acc watched_add_to_l1
