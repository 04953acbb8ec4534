// Squares each tile of cb::in on the vector unit, and packs it into cb::out.

#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/tile_move_copy.h"

void kernel_main() {
    compute_kernel_hw_startup(cb::in, cb::out);
    copy_tile_init(cb::in);
    square_tile_init();
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_wait_front(cb::in, 1);
        cb_reserve_back(cb::out, 1);
        tile_regs_acquire();
        copy_tile(cb::in, 0, 0);
        square_tile(0);
        tile_regs_commit();
        tile_regs_wait();
        pack_tile(0, cb::out);
        tile_regs_release();
        cb_push_back(cb::out, 1);
        cb_pop_front(cb::in, 1);
    }
}
