// The math processor takes the destination registers, fills them, and hands them to the packer.

#include "experimental/llk_math_fast_tilize_api.h"
#include "llk_math_binary_api.h"
#include "llk_math_common_api.h"
#include "llk_math_matmul_api.h"
#include "llk_math_reduce_api.h"
#include "llk_math_transpose_dest_api.h"
#include "llk_math_unary_datacopy_api.h"
#include "work.h"

namespace watch {

using AtWait = At;

inline void start() { open_log(); }

inline void finish() {
    Pause pause;
    close_work();
    close_log(0);
}

WATCH_HOOK void note(Kind kind) {
    close_work();
    record({kind, 0, 0, current_site});
}

// The matrix unit is about to work on so many tiles, with the passes of this fidelity.
WATCH_HOOK void note_math(Operation operation, uint32_t tiles, MathFidelity fidelity = MathFidelity::LoFi) {
    const uint16_t passes = fidelity == MathFidelity::LoFi ? 1 : uint16_t(fidelity);
    gather({TILES, operation, passes, current_site, {tiles}});
}

}  // namespace watch

inline void watched_acquire() {
    watch::Pause(), watch::note(watch::TAKE_REGISTERS);
    llk_math_wait_for_dest_available();
}

template <auto... options>
void watched_commit() {
    watch::Pause(), watch::note(watch::HAND_OVER_REGISTERS);
    llk_math_wait_for_dest_available();  // in case the kernel has not: ttsim would stop, and the record be lost
    llk_math_dest_section_done<options...>();
}

template <auto... options>
void watched_copy(uint32_t dest_tile, uint32_t buffer) {
    watch::Pause(), watch::note_math(watch::COPY_TILE, 1);
    llk_math_eltwise_unary_datacopy<options...>(dest_tile, buffer);
}

template <auto... options>
void watched_copy_block(uint32_t first_dest_tile, uint32_t tiles, uint32_t buffer) {
    watch::Pause(), watch::note_math(watch::COPY_TILE, tiles);
    llk_math_eltwise_unary_datacopy_block<options...>(first_dest_tile, tiles, buffer);
}

inline void watched_fast_tilize(uint32_t first_dest_tile, uint32_t buffer, uint32_t tiles) {
    watch::Pause(), watch::note_math(watch::COPY_TILE, tiles);
    llk_math_fast_tilize_block_(first_dest_tile, buffer, tiles);
}

template <EltwiseBinaryType type, BroadcastType broadcast, bool float32_dest, MathFidelity fidelity, auto... options,
          typename... Arguments>
void watched_binary(Arguments... arguments) {
    constexpr watch::Operation operation = type == EltwiseBinaryType::ELWMUL ? watch::MULTIPLY_TILES : watch::ADD_TILES;
    watch::Pause(), watch::note_math(operation, 1, fidelity);
    llk_math_eltwise_binary<type, broadcast, float32_dest, fidelity, options...>(arguments...);
}

template <MathFidelity fidelity, auto... options>
void watched_matmul(uint32_t first_dest_tile, uint32_t columns = 1, uint32_t rows = 1) {
    watch::Pause(), watch::note_math(watch::MATRIX_PRODUCT, rows * columns, fidelity);
    llk_math_matmul<fidelity, options...>(first_dest_tile, columns, rows);
}

template <PoolType type, ReduceDim along, bool float32_dest, MathFidelity fidelity, auto... options, typename... Arguments>
void watched_reduce(Arguments... arguments) {
    constexpr watch::Operation operation = along == ReduceDim::REDUCE_COL ? watch::REDUCE_COLUMNS : watch::REDUCE_ROWS;
    watch::Pause(), watch::note_math(operation, 1, type == PoolType::MAX ? MathFidelity::LoFi : fidelity);
    llk_math_reduce<type, along, float32_dest, fidelity, options...>(arguments...);
}

template <auto... options>
void watched_transpose(uint32_t dest_tile) {
    watch::Pause(), watch::note_math(watch::TRANSPOSE_TILE, 1);
    llk_math_transpose_dest<options...>(dest_tile);
}

#define llk_math_wait_for_dest_available watched_acquire
#define llk_math_dest_section_done watched_commit
#define llk_math_eltwise_unary_datacopy watched_copy
#define llk_math_eltwise_unary_datacopy_block watched_copy_block
#define llk_math_fast_tilize_block_ watched_fast_tilize
#define llk_math_eltwise_binary watched_binary
#define llk_math_matmul watched_matmul
#define llk_math_reduce watched_reduce
#define llk_math_transpose_dest watched_transpose
