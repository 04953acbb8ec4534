// Applies the reciprocal square root to a part of one tile, again and again.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_unary/rsqrt.h"
#include "api/compute/tile_move_copy.h"

void kernel_main() {
    compute_kernel_hw_startup(cb::x, cb::y);
    copy_tile_init(cb::x);
    rsqrt_tile_init();
    tile_regs_acquire();
    copy_tile(cb::x, 0, 0);
    for (uint32_t left = argument(0); left > 0; --left) {
        MATH((_llk_math_eltwise_unary_sfpu_params_(
            sfpu::calculate_rsqrt<APPROX, VECTORS_A_FACE, DST_ACCUM_MODE, false, false>, 0, VectorMode(FACES))));
    }
    tile_regs_commit();
    tile_regs_wait();
    pack_tile(0, cb::y);
    tile_regs_release();
}
