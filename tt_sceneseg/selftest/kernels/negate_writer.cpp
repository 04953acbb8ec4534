// cb::out -> DRAM, with a flush before each pop and one barrier at the end.

#include "api/dataflow/circular_buffer.h"

void kernel_main() {
    const auto y = tensor::y();
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), y.get_noc_addr(tile), BYTES);
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
