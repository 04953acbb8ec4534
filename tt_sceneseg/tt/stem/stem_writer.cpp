// Gathers the patches of the core's second, fourth, ... tile into cb::writer_patches, and writes cb::out to the output.

#include "stem_gather.h"

// The gathering stays this many tiles ahead of the writing, so that the compute kernel is never short of patches.
constexpr uint32_t TILES_AHEAD = 2;

void kernel_main() {
    const uint32_t first = first_tile();
    const uint32_t end = end_tile();
    const Gatherer gatherer(cb::writer_patches, cb::writer_segments);
    uint32_t next_to_gather = first + 1;
    gatherer.fetch(next_to_gather);

    for (uint32_t tile = first; tile < end; ++tile) {
        while (next_to_gather < end && next_to_gather <= tile + TILES_AHEAD) {
            gatherer.gather(next_to_gather);
            next_to_gather += GATHERERS;
        }
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), tensor::y().get_noc_addr(tile), get_tile_size(cb::out));
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
