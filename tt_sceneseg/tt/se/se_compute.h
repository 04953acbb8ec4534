// The part of the compute kernel that both of its forms have in common:
//
//     cb::row -> fc1 -> (swap partials) -> bias, SiLU -> fc2 -> bias, sigmoid -> cb::out
//
// Each form brings its own fc1() and fc2(), which may use destination tiles 0 to 5.
//
// Between the layers, values lie in the destination tile WORK as dense vectors. A dense vector has 32 useful lanes:
// each of its four rows is one quarter of a tile's first row. So an activation costs one vector for each tile of the
// row, and not 32.
//
// WORK holds these in turn:
//
//     as fc1() starts    the core's tiles of the row, in quarters_of(tile)
//     after fc1()        its partial hidden vector, in work(0) and work(1)
//     after the swap     every core's partial, two vectors each
//     as fc2() starts    the hidden vector, in work(0) and work(1)
//     after fc2()        the sums, in dense_output(tile)
//     at the end         the output, in quarters_of(tile)

#include "../common/vectors.h"

// Destination tiles.
constexpr uint32_t BIASES = 6;
constexpr uint32_t WORK = 7;

constexpr uint32_t DENSE_LANES = VECTOR_ROWS * ROW_LANES;
constexpr uint32_t HIDDEN_VECTORS = divide_up(HIDDEN, DENSE_LANES);
constexpr uint32_t MAX_HIDDEN_VECTORS = 2;  // the biases and each core's partial have room for this many

static_assert(MAX_HIDDEN_VECTORS * CORES <= TILE_VECTORS, "WORK must hold every core's partial");

// Turns cb::row into this core's partial hidden vector, in work(0) and work(1).
ALWI void fc1();

// Turns the hidden vector in work(0) and work(1) into one dense vector for each output tile, in dense_output(tile).
ALWI void fc2();

#ifdef TRISC_MATH
constexpr uint32_t work(uint32_t vector) { return WORK * TILE_VECTORS + vector; }

// The biases are fc1's dense vectors, and then one of fc2's for each output tile.
constexpr uint32_t bias(uint32_t vector) { return BIASES * TILE_VECTORS + vector; }
constexpr uint32_t output_bias(uint32_t tile) { return bias(MAX_HIDDEN_VECTORS + tile); }

// Returns the first of the four vectors whose first rows are the quarters of the core's tile. See se_layout.h.
constexpr uint32_t quarters_of(uint32_t tile) { return work(QUARTERS * tile); }

// Returns where fc2() leaves an output tile. That is clear of the hidden vector, which fc2() may still be reading.
constexpr uint32_t dense_output(uint32_t tile) { return quarters_of(tile) + MAX_HIDDEN_VECTORS; }

// Returns the first rows of four vectors as one dense vector.
sfpi_inline vFloat gather(vFloat a, vFloat b, vFloat c, vFloat d) {
    sfpi::subvec_transp(a, b, c, d);
    return a;
}

// Stores four vectors from `to` on. Each has one row of the dense vector in all of its rows.
sfpi_inline void spread(vFloat dense, uint32_t to) {
    vFloat a = dense;
    vFloat b = dense;
    vFloat c = dense;
    vFloat d = dense;
    sfpi::subvec_transp(a, b, c, d);
    dst_reg[to] = a;
    dst_reg[to + 1] = b;
    dst_reg[to + 2] = c;
    dst_reg[to + 3] = d;
}

// Adds up all the cores' partials and fc1's bias, and applies SiLU.
sfpi_inline void activate_hidden() {
#pragma GCC unroll 2
    for (uint32_t v = 0; v < HIDDEN_VECTORS; ++v) {
        vFloat sum = dst_reg[work(v)];
#pragma GCC unroll 16
        for (uint32_t core = 1; core < CORES; ++core) {
            sum += vFloat(dst_reg[work(MAX_HIDDEN_VECTORS * core + v)]);
        }
        sum += vFloat(dst_reg[bias(v)]);
        dst_reg[work(v)] = sum * logistic(sum);
    }
}

// Adds fc2's bias, applies the sigmoid, and lays the result out for the writer.
sfpi_inline void activate_output() {
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const vFloat sum = vFloat(dst_reg[dense_output(tile)]) + vFloat(dst_reg[output_bias(tile)]);
        spread(logistic(sum), quarters_of(tile));
    }
}
#endif

// Waits for a buffer's only tile, and copies it to a destination tile.
ALWI void load(uint32_t buffer, uint32_t destination_tile) {
    cb_wait_front(buffer, 1);
    copy_tile(buffer, 0, destination_tile);
}

// Packs `count` destination tiles into `buffer`, and clears all the destination tiles.
// No buffer of this program is ever filled past its size, so no room is reserved.
ALWI void emit(uint32_t first_tile, uint32_t count, uint32_t buffer) {
    tile_regs_commit();
    tile_regs_wait();
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < count; ++tile) {
        pack_tile(first_tile + tile, buffer);
    }
    cb_push_back(buffer, count);
    tile_regs_release();
}

void kernel_main() {
    compute_kernel_hw_startup(cb::row, cb::out);
    sigmoid_tile_init();
    copy_tile_init(cb::row);

    tile_regs_acquire();
    fc1();
    if constexpr (CORES > 1) {  // the reader swaps the partials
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
