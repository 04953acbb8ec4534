// The least that vector code can do to a tile: it loads each vector, and stores it again.

#include "api/compute/eltwise_unary/identity.h"

#ifdef TRISC_MATH
inline void load_and_store_face() {
#pragma GCC unroll 8
    for (uint32_t vector = 0; vector < 8; ++vector) {
        const sfpi::vFloat x = sfpi::dst_reg[0];
        sfpi::dst_reg[0] = x;
        sfpi::dst_reg++;
    }
}
#endif

ALWI void load_and_store_tile() { MATH((_llk_math_eltwise_unary_sfpu_params_(load_and_store_face, 0, VectorMode::RC))); }
