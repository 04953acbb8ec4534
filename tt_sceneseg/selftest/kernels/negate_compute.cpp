// Negates each tile of cb::in into cb::out. racy_kernels.py edits these lines by their text.

#include "api/compute/eltwise_unary/eltwise_unary.h"
#include "api/compute/eltwise_unary/negative.h"
#include "api/compute/tile_move_copy.h"

void kernel_main() {
    compute_kernel_hw_startup(cb::in, cb::out);
    copy_tile_init(cb::in);
    negative_tile_init();
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        tile_regs_acquire();
        cb_wait_front(cb::in, 1);
        copy_tile(cb::in, 0, 0);
        cb_pop_front(cb::in, 1);
        negative_tile(0);
        tile_regs_commit();
        tile_regs_wait();
        cb_reserve_back(cb::out, 1);
        pack_tile(0, cb::out);
        cb_push_back(cb::out, 1);
        tile_regs_release();
    }
}
