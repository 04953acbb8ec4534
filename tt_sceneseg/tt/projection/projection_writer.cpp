// Reads the bias, and writes cb::out to the output.
// On a top core it first reads the weights and the gate, and sends cb::gated to cb::column_weights of its whole column.

#include "projection_layout.h"
#include "../../program/stores.h"
#include "../common/transfers.h"

constexpr uint32_t WEIGHTS_ARRIVED = 0;  // the semaphore

// Starts to read the first `bytes` of each of a float32 tile's two upper faces.
// If the right face is padding, which may hold anything, it takes zeros in its place.
inline void read_upper_rows(uint64_t from, uint32_t to, uint32_t bytes, bool right_is_padding = false) {
    noc_async_read(from, to, bytes);
    if (right_is_padding) {
        fill_with_zeros(to + FLOAT_FACE_BYTES, bytes);
    } else {
        noc_async_read(from + FLOAT_FACE_BYTES, to + FLOAT_FACE_BYTES, bytes);
    }
}

// Reads the weights of this column's output channels, and the first row of each of the gate's tiles.
inline void read_weights_and_gate() {
    const auto weights = tensor::weights();
    const auto gate = tensor::gate();
    for (uint32_t k = 0; k < INPUT_TILES; ++k) {
        const uint32_t weight_page = output_column() * INPUT_TILES + k;
        const uint32_t weight_tile = get_write_ptr(cb::weights) + k * get_tile_size(cb::weights);
        noc_async_read_page(weight_page, weights, weight_tile);

        const uint32_t gate_tile = get_write_ptr(cb::gate) + k * get_tile_size(cb::gate);
        const bool right_is_padding = ENDS_IN_HALF_A_TILE && k == INPUT_TILES - 1;
        read_upper_rows(gate.get_noc_addr(k), gate_tile, FLOAT_ROW_BYTES, right_is_padding);
    }
    noc_async_read_barrier();
    cb_push_back(cb::weights, INPUT_TILES);
    cb_push_back(cb::gate, INPUT_TILES);
}

// Sends the gated weights to every core of this column, this one included.
// The semaphore cannot overtake them, because it is sent behind them on the same virtual channel.
inline void send_gated_weights() {
    const uint32_t from = get_read_ptr(cb::gated);
    const uint32_t to = get_write_ptr(cb::column_weights);
    const uint32_t bytes = INPUT_TILES * get_tile_size(cb::gated);
    noc_semaphore_set(semaphore(WEIGHTS_ARRIVED), 1);
    await_store(semaphore(WEIGHTS_ARRIVED));
    cb_wait_front(cb::gated, INPUT_TILES);
    if constexpr (DOWN > 1) {
        const uint32_t bottom_core = CORES - ACROSS + grid_column();
        const uint64_t column = rectangle(grid_column(), bottom_core);
        noc_async_write_multicast_loopback_src(from, column | to, bytes, DOWN);
        noc_async_writes_flushed();
        const uint32_t arrived = get_semaphore(WEIGHTS_ARRIVED);
        noc_semaphore_set_multicast_loopback_src(arrived, column | arrived, DOWN);
    } else {
        noc_async_write(from, get_noc_addr(to), bytes);
    }
    noc_async_write_barrier();
}

// Writes this core's run of output tiles.
FORCE_INLINE void write_output() {
    const auto y = tensor::y();
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        cb_wait_front(cb::out, 1);
        noc_async_write_page(row * OUTPUT_TILES + output_column(), y, get_read_ptr(cb::out));
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}

void kernel_main() {
    read_upper_rows(tensor::bias().get_noc_addr(output_column()), get_write_ptr(cb::bias), VECTOR_PAIR_BYTES);
    if (is_top_core()) {
        read_weights_and_gate();
        send_gated_weights();
    }
    noc_async_read_barrier();
    cb_push_back(cb::bias, 1);

    noc_semaphore_wait(semaphore(WEIGHTS_ARRIVED), 1);
    cb_push_back(cb::column_weights, INPUT_TILES);
    write_output();
}
