// Reads this core's weights and biases while the reader fetches the row, and later writes its part of the output.

#include "se_layout.h"

// Reads the core's page of the parameters, which holds fc1, then fc2, then the biases.
FORCE_INLINE void read_parameters() {
    const uint64_t page = tensor::parameters().get_noc_addr(core_index());
    noc_async_read<LAYER_BYTES>(page, get_write_ptr(cb::weights), LAYER_BYTES);
    noc_async_read_barrier();
    cb_push_back(cb::weights, LAYER_TILES);  // fc1 can start while the rest is on its way

    noc_async_read<LAYER_BYTES>(page + LAYER_BYTES, get_write_ptr(cb::weights), LAYER_BYTES);
    noc_async_read<BIAS_BYTES>(page + 2 * LAYER_BYTES, get_write_ptr(cb::biases), BIAS_BYTES);
    noc_async_read_barrier();
    cb_push_back(cb::weights, LAYER_TILES);
    cb_push_back(cb::biases, 1);
}

// Writes cb::out to the first row of this core's output tiles. Their padding is left as it is.
FORCE_INLINE void write_output() {
    const auto y = tensor::y();
    const uint32_t out = get_read_ptr(cb::out);

    // The addresses are worked out while the compute kernel is still busy.
    uint64_t to[TILES];
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        to[tile] = y.get_noc_addr(core_index() * TILES + tile);
    }

    cb_wait_front(cb::out, 1);
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const uint32_t from = out + entries_of(tile);
        noc_async_write<FACE_ROW_BYTES>(from, to[tile], FACE_ROW_BYTES);
        noc_async_write<FACE_ROW_BYTES>(from + ENTRY_BYTES, to[tile] + FLOAT_FACE_BYTES, FACE_ROW_BYTES);
    }
    noc_async_write_barrier();
}

void kernel_main() {
    read_parameters();
    write_output();
}
