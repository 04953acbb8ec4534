// DRAM -> cb::weights and cb::biases, while the reader fetches the row. A core's page is fc1, fc2, then the biases.
// cb::out -> DRAM: the first row of this core's output tiles. Their padding is left as it is.

#include "se_layout.h"

void kernel_main() {
    const uint64_t page = tensor::parameters().get_noc_addr(core_index());
    const uint32_t weights = get_write_ptr(cb::weights);
    noc_async_read<LAYER_BYTES>(page, weights, LAYER_BYTES);
    noc_async_read_barrier();
    cb_push_back(cb::weights, LAYER_TILES);

    noc_async_read<LAYER_BYTES>(page + LAYER_BYTES, get_write_ptr(cb::weights), LAYER_BYTES);
    noc_async_read<BIAS_BYTES>(page + 2 * LAYER_BYTES, get_write_ptr(cb::biases), BIAS_BYTES);
    noc_async_read_barrier();
    cb_push_back(cb::weights, LAYER_TILES);
    cb_push_back(cb::biases, 1);

    const auto y = tensor::y();
    const uint32_t out = get_read_ptr(cb::out);
    uint64_t to[TILES];
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        to[tile] = y.get_noc_addr(core_index() * TILES + tile);
    }
    cb_wait_front(cb::out, 1);
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const uint32_t from = out + 2 * tile * SLOT_BYTES;
        noc_async_write<FACE_ROW_BYTES>(from, to[tile], FACE_ROW_BYTES);
        noc_async_write<FACE_ROW_BYTES>(from + SLOT_BYTES, to[tile] + FACE_BYTES, FACE_ROW_BYTES);
    }
    noc_async_write_barrier();
}
