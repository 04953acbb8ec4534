// Applies ReLU to one tile after another.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_unary/relu.h"
#include "api/compute/tile_move_copy.h"

void kernel_main() {
    compute_kernel_hw_startup(cb::in, cb::out);
    copy_tile_init(cb::in);
    relu_tile_init();
    for (uint32_t left = argument(1); left > 0; --left) {
        cb_wait_front(cb::in, 1);
        cb_reserve_back(cb::out, 1);
        tile_regs_acquire();
        copy_tile(cb::in, 0, 0);
        relu_tile(0);
        tile_regs_commit();
        tile_regs_wait();
        pack_tile(0, cb::out);
        tile_regs_release();
        cb_pop_front(cb::in, 1);
        cb_push_back(cb::out, 1);
    }
}
