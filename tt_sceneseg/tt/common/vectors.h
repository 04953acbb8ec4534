// The vector unit's view of the destination registers, for compute kernels.
//
// A float32 tile is 32 vectors. A vector has four rows of eight lanes: the even or the odd columns of four
// consecutive rows of one 16 x 16 face. So vectors 0, 1, 8 and 9 hold rows 0 to 3 of the tile.
//
// We call the eight columns of a vector a quarter. Quarters 0 to 3 are the left face's even columns, its odd columns,
// the right face's even columns, and its odd columns.

#pragma once

#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/matmul.h"
#include "api/compute/pack.h"
#include "api/compute/reconfig_data_format.h"
#include "api/compute/tile_move_copy.h"
#include "tiles.h"

constexpr uint32_t TILE_VECTORS = 32;
constexpr uint32_t FACE_VECTORS = 8;
constexpr uint32_t VECTOR_ROWS = 4;
constexpr uint32_t ROW_LANES = 8;
constexpr uint32_t QUARTERS = 4;

// Returns the quarter that a vector of a tile holds.
constexpr uint32_t quarter_of(uint32_t vector) {
    const uint32_t in_right_face = vector / FACE_VECTORS % 2;
    return 2 * in_right_face + vector % 2;
}

// Returns the vector of a tile that holds rows 0 to 3 of a quarter.
constexpr uint32_t top_vector(uint32_t quarter) { return quarter / 2 * FACE_VECTORS + quarter % 2; }

// Runs a statement on the vector unit. There, dst_reg[i] is vector i, counted from destination tile 0.
#define ON_VECTORS(...) MATH((_llk_math_eltwise_unary_sfpu_params_([&] { __VA_ARGS__; }, 0, VectorMode::None)))

#if defined(TRISC_MATH) || defined(TRISC_PACK)
using sfpi::dst_reg;
using sfpi::vFloat;
#endif

#ifdef TRISC_MATH
// Returns the sigmoid of each lane, by the form that is accurate in float32.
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

// Copies a tile of `buffer` to a destination tile. It sets the unpacker up first, so the tile may have any format,
// and any operation may have run before.
ALWI void copy_from(uint32_t buffer, uint32_t tile, uint32_t destination_tile) {
    reconfig_data_format_srca(buffer);
    copy_tile_init(buffer);
    copy_tile(buffer, tile, destination_tile);
}
