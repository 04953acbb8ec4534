// cb::row -> fc1 -> (swap partials) -> bias, SiLU -> fc2 -> bias, sigmoid -> cb::out.
//
// This is the part that both forms of the kernel share. Each brings its own fc1() and fc2(), which may use
// destination tiles 0 to 5. Between the steps, values lie in tile WORK as dense vectors: 32 useful lanes each, so an
// activation costs one vector for each tile of the row, not 32.

#include "../common/vectors.h"

constexpr uint32_t BIASES = 6;  // vectors 0 and 1 for fc1, then one for each output tile
constexpr uint32_t WORK = 7;
constexpr uint32_t HIDDEN_VECTORS = (HIDDEN + 31) / 32;

ALWI void fc1();  // cb::row -> the partial hidden vector in work(0) and work(1)
ALWI void fc2();  // the hidden vector in work(0) and work(1) -> output tile t in work(4 * t + 2)

#ifdef TRISC_MATH
constexpr uint32_t work(uint32_t vector) { return WORK * TILE_VECTORS + vector; }
constexpr uint32_t bias(uint32_t vector) { return BIASES * TILE_VECTORS + vector; }

// The first rows of four vectors, as one dense vector.
sfpi_inline vFloat gather(vFloat a, vFloat b, vFloat c, vFloat d) {
    sfpi::subvec_transp(a, b, c, d);
    return a;
}

// Each row of a dense vector, in all rows of a vector of its own.
sfpi_inline void spread(vFloat dense, uint32_t to) {
    vFloat a = dense, b = dense, c = dense, d = dense;
    sfpi::subvec_transp(a, b, c, d);
    dst_reg[to] = a;
    dst_reg[to + 1] = b;
    dst_reg[to + 2] = c;
    dst_reg[to + 3] = d;
}

sfpi_inline void activate_hidden() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        vFloat sum = dst_reg[work(v)];
#pragma GCC unroll 16
        for (uint32_t core = 1; core < CORES; ++core) {
            sum += vFloat(dst_reg[work(2 * core + v)]);
        }
        sum += vFloat(dst_reg[bias(v)]);
        dst_reg[work(v)] = sum * logistic(sum);
    }
}

sfpi_inline void activate_output() {
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        spread(logistic(vFloat(dst_reg[work(4 * tile + 2)]) + vFloat(dst_reg[bias(2 + tile)])), work(4 * tile));
    }
}
#endif

ALWI void load(uint32_t buffer, uint32_t to) {
    cb_wait_front(buffer, 1);
    copy_tile(buffer, 0, to);
}

// Packs `count` destination tiles and clears them all. No buffer is filled past its size, so none is reserved.
ALWI void emit(uint32_t first, uint32_t count, uint32_t buffer) {
    tile_regs_commit();
    tile_regs_wait();
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < count; ++tile) {
        pack_tile(first + tile, buffer);
    }
    cb_push_back(buffer, count);
    tile_regs_release();
}

void kernel_main() {
    compute_kernel_hw_startup(cb::row, cb::out);
    sigmoid_tile_init();
    copy_init(cb::row);
    tile_regs_acquire();
    fc1();
    if constexpr (CORES > 1) {
        emit(WORK, 1, cb::partial);
        tile_regs_acquire();
        load(cb::partials, WORK);
    }
    load(cb::biases, BIASES);
    ON_VECTORS(activate_hidden());
    fc2();
    ON_VECTORS(activate_output());
    emit(WORK, 1, cb::out);
}
