// Takes each pair of a value tile and a gate tile from cb::halves, and puts value x GELU(gate) into cb::out.
//
// All of it runs on the vector unit, which keeps float32.

#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary_sfpu.h"
#include "api/compute/eltwise_unary/gelu.h"
#include "api/compute/tile_move_copy.h"

// Each tile's index, both in its pair and in the destination registers. The product overwrites the value.
constexpr uint32_t VALUE = 0;
constexpr uint32_t GATE = 1;
constexpr uint32_t PRODUCT = VALUE;

constexpr bool APPROXIMATE = false;

void kernel_main() {
    compute_kernel_hw_startup(cb::halves, cb::out);
    copy_tile_init(cb::halves);
    for (uint32_t tile = core_index(); tile < OUTPUT_TILES; tile += CORES) {
        // Load the pair.
        cb_wait_front(cb::halves, 2);
        tile_regs_acquire();
        copy_tile(cb::halves, VALUE, VALUE);
        copy_tile(cb::halves, GATE, GATE);
        cb_pop_front(cb::halves, 2);

        // Compute the product.
        gelu_tile_init<APPROXIMATE>();
        gelu_tile<APPROXIMATE>(GATE);
        mul_binary_tile_init();
        mul_binary_tile(VALUE, GATE, PRODUCT);
        tile_regs_commit();

        // Hand it to the writer.
        cb_reserve_back(cb::out, 1);
        tile_regs_wait();
        pack_tile(PRODUCT, cb::out);
        tile_regs_release();
        cb_push_back(cb::out, 1);
    }
}
