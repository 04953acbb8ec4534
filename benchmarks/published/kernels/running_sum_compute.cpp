// Adds up TILES tiles that lie in L1, again and again. PLACE says where the running sum is kept.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary.h"
#include "api/compute/pack.h"
#include "api/compute/tile_move_copy.h"

ALWI void pack_the_sum() {
    tile_regs_commit();
    tile_regs_wait();
    pack_tile<true>(0, cb::y, 0);
    tile_regs_release();
}

// The sum is packed, and unpacked again for the next tile.
ALWI void sum_by_round_trips() {
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_wait_front(cb::x, 1);
        tile_regs_acquire();
        if (tile == 0) {
            copy_tile_init(cb::x);
            copy_tile(cb::x, 0, 0);
            add_tiles_init(cb::y, cb::x);
        } else {
            cb_wait_front(cb::y, 1);
            add_tiles(cb::y, cb::x, 0, 0, 0);
            cb_pop_front(cb::y, 1);
        }
        cb_pop_front(cb::x, 1);
        cb_reserve_back(cb::y, 1);
        pack_the_sum();
        cb_push_back(cb::y, 1);
    }
}

// Each pair's sum is added to the one in L1 by the packer, or else to the one in the destination registers.
template <bool BY_THE_PACKER>
ALWI void sum_in_pairs() {
    cb_wait_front(cb::x, TILES);
    cb_reserve_back(cb::y, 1);
    for (uint32_t tile = 0; tile < TILES; tile += 2) {
        if (BY_THE_PACKER || tile == 0) {
            tile_regs_acquire();
        }
        add_tiles(cb::x, cb::x, tile, tile + 1, 0);
        if (BY_THE_PACKER) {
            pack_reconfig_l1_acc(tile > 0);
        }
        if (BY_THE_PACKER || tile + 2 == TILES) {
            pack_the_sum();
        }
    }
    cb_push_back(cb::y, 1);
    cb_pop_front(cb::x, TILES);
}

void kernel_main() {
    compute_kernel_hw_startup(cb::x, cb::x, cb::y);
    add_tiles_init(cb::x, cb::x, /*accumulate=*/PLACE == 2);
    for (uint32_t repeats = argument(0); repeats > 0; --repeats) {
        cb_reserve_back(cb::x, TILES);
        cb_push_back(cb::x, TILES);
        if constexpr (PLACE == 0) {
            sum_by_round_trips();
        } else {
            sum_in_pairs<PLACE == 1>();
        }
        cb_wait_front(cb::y, 1);
        cb_pop_front(cb::y, 1);
    }
    pack_reconfig_l1_acc(0);
}
