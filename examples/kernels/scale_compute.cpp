// Multiplies each tile of cb::in by the first row of the gate's tile for its column, and packs it into cb::out.

#include "api/compute/bcast.h"

void kernel_main() {
    const uint32_t first_row = argument(0);
    const uint32_t end_row = argument(1);
    const uint32_t columns = argument(2);

    compute_kernel_hw_startup(cb::in, cb::gate, cb::out);
    mul_bcast_rows_init_short(cb::in, cb::gate);
    cb_wait_front(cb::gate, columns);  // it is never popped, since every row needs it

    for (uint32_t tile = first_row * columns; tile < end_row * columns; ++tile) {
        cb_wait_front(cb::in, 1);
        tile_regs_acquire();
        mul_tiles_bcast_rows(cb::in, cb::gate, 0, tile % columns, 0);
        tile_regs_commit();
        cb_pop_front(cb::in, 1);

        cb_reserve_back(cb::out, 1);
        tile_regs_wait();
        pack_tile(0, cb::out);
        tile_regs_release();
        cb_push_back(cb::out, 1);
    }
}
