// Applies one of four forms of GELU to each tile of cb::in, and packs it into cb::out.

#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_unary/gelu.h"
#include "api/compute/tile_move_copy.h"

enum Form : uint32_t { ACCURATE, TANH, POLYNOMIAL, TABLE };

#ifdef TRISC_MATH
// Turns one face of a tile, which is eight vectors, into max(x, 0) - a p(a)^4, where a = min(|x|, 4.625).
inline void polynomial_gelu() {
    using namespace sfpi;
#pragma GCC unroll 8
    for (uint32_t vector = 0; vector < 8; ++vector) {
        const vFloat x = dst_reg[0];
        const vFloat a = min(abs(x), 4.625f);
        const vFloat p = ((vConstFloatPrgm0 * a + vConstFloatPrgm1) * a + vConstFloatPrgm2) * a + 0.847313f;
        const vFloat squared = p * p;
        dst_reg[0] = max(x, 0.0f) - a * squared * squared;
        dst_reg++;
    }
}

// Puts three coefficients into the registers that hold a function's constants.
inline void polynomial_gelu_init() {
    llk_math_eltwise_unary_sfpu_init<SfpuType::unused>();
    sfpi::vConstFloatPrgm0 = 0.007964f;
    sfpi::vConstFloatPrgm1 = -0.035453f;
    sfpi::vConstFloatPrgm2 = -0.189597f;
}
#endif

void kernel_main() {
    compute_kernel_hw_startup(cb::in, cb::out);
    copy_tile_init(cb::in);
    if constexpr (FORM == ACCURATE) {
        gelu_tile_init<false>();
    } else if constexpr (FORM == TANH) {
        gelu_tanh_tile_init();
    } else if constexpr (FORM == TABLE) {
        gelu_tile_init<true>();
    } else {
        MATH(polynomial_gelu_init());
    }

    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_wait_front(cb::in, 1);
        tile_regs_acquire();
        copy_tile(cb::in, 0, 0);
        if constexpr (FORM == ACCURATE) {
            gelu_tile<false>(0);
        } else if constexpr (FORM == TANH) {
            gelu_tanh_tile(0);
        } else if constexpr (FORM == TABLE) {
            gelu_tile<true>(0);
        } else {
            MATH(_llk_math_eltwise_unary_sfpu_params_(polynomial_gelu, 0, VectorMode::RC));
        }
        tile_regs_commit();
        cb_pop_front(cb::in, 1);

        cb_reserve_back(cb::out, 1);
        tile_regs_wait();
        pack_tile(0, cb::out);
        tile_regs_release();
        cb_push_back(cb::out, 1);
    }
}
