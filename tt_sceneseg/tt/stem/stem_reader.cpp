// DRAM -> cb::weights, once; -> cb::bias, once if it is compact and else for each tile.
// Image rows -> cb::reader_patches, for the core's first, third, ... tile.

#include "stem_gather.h"

FORCE_INLINE void read_bias(uint32_t page, uint32_t bytes) {
    cb_reserve_back(cb::bias, 1);
    noc_async_read(tensor::bias().get_noc_addr(page), get_write_ptr(cb::bias), bytes);
    noc_async_read_barrier();
    cb_push_back(cb::bias, 1);
}

void kernel_main() {
    const uint32_t first = first_tile(), end = end_tile();
    const Gatherer gatherer(cb::reader_patches, cb::reader_segments);
    gatherer.fetch(first);
    for (uint32_t pass = 0; pass < PASSES; ++pass) {
        noc_async_read(tensor::weights().get_noc_addr(pass), get_write_ptr(cb::weights) + pass * 2048, 2048);
    }
    noc_async_read_barrier();
    cb_push_back(cb::weights, PASSES);
    if constexpr (COMPACT_BIAS) {
        read_bias(0, 2048);
    }

    for (uint32_t tile = first; tile < end; ++tile) {
        if ((tile - first) % 2 == 0) {
            gatherer.gather(tile);
        }
        if constexpr (!COMPACT_BIAS) {
            read_bias(tile, 4096);
        }
    }
}
