// Applies a function of the vector unit to one tile, again and again. functions.py fills in its two calls.

#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/tile_move_copy.h"

void kernel_main() {
    compute_kernel_hw_startup(cb::x, cb::y);
    copy_tile_init(cb::x);
    INIT;
    tile_regs_acquire();
    copy_tile(cb::x, 0, 0);
    for (uint32_t left = argument(0); left > 0; --left) {
        CALL;
    }
    tile_regs_commit();
    tile_regs_wait();
    pack_tile(0, cb::y);
    tile_regs_release();
}
