// A layer's activation, in the form that the constants of functions.py choose.
//
// It runs on the packer's thread. So the vector unit works on one half of the destination registers while the matrix
// unit fills the other.

#pragma once

#include "api/compute/compute_kernel_api.h"
#include "api/compute/eltwise_unary/gelu.h"

enum Form : uint32_t { NO_ACTIVATION, EXACT_GELU, EXACT_SILU, EXACT_SIGMOID, POLYNOMIAL };

// Runs a statement on the vector unit, from the packer's thread. There, dst_reg[i] is vector i of the destination.
#define ON_PACKERS_VECTORS(...) PACK((_llk_math_eltwise_unary_sfpu_params_([&] { __VA_ARGS__; }, 0, VectorMode::None)))

#ifdef TRISC_PACK
constexpr uint32_t COEFFICIENTS = sizeof(ACTIVATION_COEFFICIENTS) / sizeof(float);

// Returns a coefficient. The first two stay in constant registers of the vector unit, whose third such holds the limit.
template <uint32_t INDEX>
sfpi_inline sfpi::vFloat coefficient() {
    if constexpr (INDEX == 0) {
        return sfpi::vConstFloatPrgm0;
    } else if constexpr (INDEX == 1) {
        return sfpi::vConstFloatPrgm1;
    } else {
        return ACTIVATION_COEFFICIENTS[INDEX];
    }
}

// Takes two polynomials from this coefficient to the last, by Horner's rule.
template <uint32_t INDEX>
sfpi_inline void horner(sfpi::vFloat a, sfpi::vFloat b, sfpi::vFloat& of_a, sfpi::vFloat& of_b) {
    if constexpr (INDEX < COEFFICIENTS) {
        const sfpi::vFloat next = coefficient<INDEX>();
        of_a = of_a * a + next;
        of_b = of_b * b + next;
        horner<INDEX + 1>(a, b, of_a, of_b);
    }
}

// Turns two vectors into max(x, 0) - a p(a)^4, where a = min(|x|, the limit).
// They take turns, because a multiply-add's result is not ready for the very next instruction.
sfpi_inline void polynomial_of(sfpi::vFloat& x, sfpi::vFloat& y) {
    using namespace sfpi;
    const vFloat a = min(abs(x), vFloat(vConstFloatPrgm2));
    const vFloat b = min(abs(y), vFloat(vConstFloatPrgm2));
    vFloat of_a = coefficient<0>();
    vFloat of_b = coefficient<0>();
    horner<1>(a, b, of_a, of_b);
    of_a *= of_a;
    of_b *= of_b;
    of_a *= of_a;
    of_b *= of_b;
    x = max(x, 0.0f);
    y = max(y, 0.0f);
    x -= a * of_a;
    y -= b * of_b;
}

// Applies the polynomial to the face at `dst_reg`.
inline void polynomial_of_a_face() {
#pragma GCC unroll 4
    for (uint32_t pair = 0; pair < 4; ++pair) {
        sfpi::vFloat x = sfpi::dst_reg[2 * pair];
        sfpi::vFloat y = sfpi::dst_reg[2 * pair + 1];
        polynomial_of(x, y);
        sfpi::dst_reg[2 * pair] = x;
        sfpi::dst_reg[2 * pair + 1] = y;
    }
}

inline void polynomial_init() {
    SFPU_UNARY_INIT(unused);
    sfpi::vConstFloatPrgm0 = ACTIVATION_COEFFICIENTS[0];
    sfpi::vConstFloatPrgm1 = ACTIVATION_COEFFICIENTS[COEFFICIENTS > 1];
    sfpi::vConstFloatPrgm2 = float(ACTIVATION_LIMIT);
}
#endif

ALWI void activation_init() {
    if constexpr (ACTIVATION == EXACT_GELU) {
        gelu_tile_init_pack</*approximate=*/false>();
    } else if constexpr (ACTIVATION == EXACT_SILU) {
        silu_tile_init_pack();
    } else if constexpr (ACTIVATION == EXACT_SIGMOID) {
        sigmoid_tile_init_pack();
    } else if constexpr (ACTIVATION == POLYNOMIAL) {
        PACK(polynomial_init());
    }
}

// Takes the place of `tile_regs_wait`, for a packer that goes on to use the vector unit.
ALWI void take_registers_for_vectors() {
    PACK(TTI_SEMWAIT(
        p_stall::STALL_TDMA | p_stall::STALL_CFG, semaphore::t6_sem(semaphore::MATH_PACK), p_stall::STALL_ON_ZERO));
}

ALWI void activate(uint32_t tile) {
    if constexpr (ACTIVATION == EXACT_GELU) {
        gelu_tile_pack</*approximate=*/false>(tile);
    } else if constexpr (ACTIVATION == EXACT_SILU) {
        silu_tile_pack(tile);
    } else if constexpr (ACTIVATION == EXACT_SIGMOID) {
        sigmoid_tile_pack(tile);
    } else if constexpr (ACTIVATION == POLYNOMIAL) {
        PACK(_llk_math_eltwise_unary_sfpu_params_(polynomial_of_a_face, tile, VectorMode::RC));
    }
}

// Keeps the next pack from starting before the vector unit is done.
ALWI void await_vectors() { PACK(TTI_STALLWAIT(p_stall::STALL_PACK, p_stall::WAIT_SFPU)); }

// Ends the products in the first tiles of the destination registers, and makes their activation ready to be packed.
ALWI void commit_and_activate(uint32_t tiles) {
    tile_regs_commit();
    take_registers_for_vectors();
#pragma GCC unroll 0
    for (uint32_t tile = 0; tile < tiles; ++tile) {
        activate(tile);
    }
    await_vectors();
}
