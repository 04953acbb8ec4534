// The vector unit's view of the destination registers, for compute kernels.
//
// A float32 tile is 32 vectors. A vector has four rows of eight lanes: the even or the odd columns of four
// consecutive rows of one 16 x 16 face. So vectors 0, 1, 8 and 9 hold rows 0 to 3 of the tile.

#pragma once

#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/matmul.h"
#include "api/compute/pack.h"
#include "api/compute/reconfig_data_format.h"
#include "api/compute/tile_move_copy.h"

constexpr uint32_t TILE_VECTORS = 32;
constexpr uint32_t FACE_VECTORS = 8;

// Runs a function on the vector unit. Its dst_reg[i] is vector i, counted from tile 0.
#define ON_VECTORS(...) MATH((_llk_math_eltwise_unary_sfpu_params_([&] { __VA_ARGS__; }, 0, VectorMode::None)))

#ifdef TRISC_MATH
using sfpi::dst_reg;
using sfpi::vFloat;

sfpi_inline vFloat logistic(vFloat x) { return ckernel::sfpu::_sfpu_sigmoid_<true>(x); }
#endif

// Ends the work on the destination registers, and sends tile 0 to `buffer`.
ALWI void pack_first_tile(uint32_t buffer) {
    tile_regs_commit();
    cb_reserve_back(buffer, 1);
    tile_regs_wait();
    pack_tile(0, buffer);
    tile_regs_release();
    cb_push_back(buffer, 1);
}

// Copies a tile of any format, whatever ran before.
ALWI void copy_from(uint32_t buffer, uint32_t tile, uint32_t to) {
    reconfig_data_format_srca(buffer);
    copy_init(buffer);
    copy_tile(buffer, tile, to);
}
