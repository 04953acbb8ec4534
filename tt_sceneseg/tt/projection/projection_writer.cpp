// On a top core: DRAM -> cb::weights and cb::gate; then cb::gated -> cb::shared of its whole column.
// On every core: DRAM -> cb::bias, and cb::out -> the output.

#include "projection_layout.h"
#include "../common/transfers.h"

// The first `bytes` of each of a float32 tile's two upper faces.
inline void read_upper_rows(uint64_t from, uint32_t to, uint32_t bytes, bool right_is_padding = false) {
    noc_async_read(from, to, bytes);
    if (right_is_padding) {
        fill_with_zeros(to + FLOAT_FACE_BYTES, bytes);
    } else {
        noc_async_read(from + FLOAT_FACE_BYTES, to + FLOAT_FACE_BYTES, bytes);
    }
}

inline void read_weights_and_gate() {
    const auto weights = tensor::weights();
    const auto gate = tensor::gate();
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        const uint32_t page = output_column() * INPUT_TILES + k;
        noc_async_read_page(page, weights, get_write_ptr(cb::weights) + k * get_tile_size(cb::weights));
        const uint32_t to = get_write_ptr(cb::gate) + k * get_tile_size(cb::gate);
        read_upper_rows(gate.get_noc_addr(k), to, FLOAT_ROW_BYTES, ENDS_IN_HALF_A_TILE && k == INPUT_TILES - 1);
    }
    noc_async_read_barrier();
    cb_push_back(cb::weights, INPUT_TILES);
    cb_push_back(cb::gate, INPUT_TILES);
}

// The semaphore goes behind the data, on the same virtual channel.
inline void share_gated_weights() {
    const uint32_t from = get_read_ptr(cb::gated), to = get_write_ptr(cb::shared);
    const uint32_t bytes = INPUT_TILES * get_tile_size(cb::gated);
    noc_semaphore_set(semaphore(0), 1);
    cb_wait_front(cb::gated, INPUT_TILES);
    if constexpr (DOWN > 1) {
        const uint64_t column = rectangle(grid_column(), CORES - ACROSS + grid_column());
        noc_async_write_multicast_loopback_src(from, column | to, bytes, DOWN);
        noc_async_writes_flushed();
        noc_semaphore_set_multicast_loopback_src(get_semaphore(0), column | get_semaphore(0), DOWN);
    } else {
        noc_async_write(from, get_noc_addr(to), bytes);
    }
    noc_async_write_barrier();
}

void kernel_main() {
    read_upper_rows(tensor::bias().get_noc_addr(output_column()), get_write_ptr(cb::bias), VECTOR_PAIR_BYTES);
    if (is_top_core()) {
        read_weights_and_gate();
        share_gated_weights();
    }
    noc_async_read_barrier();
    cb_push_back(cb::bias, 1);
    noc_semaphore_wait(semaphore(0), 1);
    cb_push_back(cb::shared, INPUT_TILES);

    const auto y = tensor::y();
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        cb_wait_front(cb::out, 1);
        noc_async_write_page(row * OUTPUT_TILES + output_column(), y, get_read_ptr(cb::out));
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
