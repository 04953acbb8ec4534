// cb::halves -> value x GELU(gate), in float32 on the vector unit -> cb::out.

#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary_sfpu.h"
#include "api/compute/eltwise_unary/gelu.h"
#include "api/compute/tile_move_copy.h"

constexpr uint32_t VALUE = 0, GATE = 1;
constexpr bool APPROXIMATE = false;

void kernel_main() {
    compute_kernel_hw_startup(cb::halves, cb::out);
    copy_init(cb::halves);
    for (uint32_t tile = core_index(); tile < TILES; tile += CORES) {
        cb_wait_front(cb::halves, 2);
        tile_regs_acquire();
        copy_tile(cb::halves, VALUE, VALUE);
        copy_tile(cb::halves, GATE, GATE);
        cb_pop_front(cb::halves, 2);
        gelu_tile_init<APPROXIMATE>();
        gelu_tile<APPROXIMATE>(GATE);
        mul_binary_tile_init();
        mul_binary_tile(VALUE, GATE, VALUE);
        tile_regs_commit();

        cb_reserve_back(cb::out, 1);
        tile_regs_wait();
        pack_tile(VALUE, cb::out);
        tile_regs_release();
        cb_push_back(cb::out, 1);
    }
}
