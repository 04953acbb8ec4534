// Reads each tile from DRAM into cb::in. racy_kernels.py edits these lines by their text.

#include "api/dataflow/circular_buffer.h"

void kernel_main() {
    const auto x = tensor::x();
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_reserve_back(cb::in, 1);
        noc_async_read(x.get_noc_addr(tile), get_write_ptr(cb::in), BYTES);
        noc_async_read_barrier();
        cb_push_back(cb::in, 1);
    }
}
