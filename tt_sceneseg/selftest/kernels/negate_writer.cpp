// Writes each tile from cb::out to DRAM. racy_kernels.py edits these lines by their text.

#include "api/dataflow/circular_buffer.h"

void kernel_main() {
    const auto y = tensor::y();
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), y.get_noc_addr(tile), BYTES);
        noc_async_writes_flushed();  // The tile has left L1, so its place may be used again.
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();  // Every tile has arrived.
}
