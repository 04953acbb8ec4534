// Adds up a run of tiles in the destination registers. Each step adds one tile to itself.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary.h"

void kernel_main() {
    compute_kernel_hw_startup(cb::in, cb::in, cb::out);
    add_tiles_init(cb::in, cb::in, /*accumulate=*/true);
    tile_regs_acquire();
    for (uint32_t first = 0; first < argument(1); first += BLOCK) {
        cb_wait_front(cb::in, BLOCK);
        for (uint32_t tile = 0; tile < BLOCK; ++tile) {
            add_tiles(cb::in, cb::in, tile, tile, 0);
        }
        cb_pop_front(cb::in, BLOCK);
    }
    tile_regs_commit();
    cb_reserve_back(cb::out, 1);
    tile_regs_wait();
    pack_tile(0, cb::out);
    tile_regs_release();
    cb_push_back(cb::out, 1);
}
