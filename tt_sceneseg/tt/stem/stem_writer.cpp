// Image rows -> cb::writer_patches, for the core's second, fourth, ... tile.
// cb::out -> DRAM, two tiles behind the gathering, so that the compute kernel is never short of patches.

#include "stem_gather.h"

void kernel_main() {
    const uint32_t first = first_tile(), end = end_tile();
    const Gatherer gatherer(cb::writer_patches, cb::writer_segments);
    gatherer.fetch(first + 1);

    uint32_t to_gather = first + 1;
    for (uint32_t tile = first; tile < end; ++tile) {
        for (; to_gather < end && to_gather <= tile + 2; to_gather += 2) {
            gatherer.gather(to_gather);
        }
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), tensor::y().get_noc_addr(tile), get_tile_size(cb::out));
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
