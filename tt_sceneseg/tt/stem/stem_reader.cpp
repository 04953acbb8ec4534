// Reads the weights and the bias, and gathers the patches of the core's first, third, ... tile into cb::reader_patches.

#include "stem_gather.h"

constexpr uint32_t WEIGHT_TILE_BYTES = FLOAT_TILE_BYTES / 2;   // the weights are bf16
constexpr uint32_t COMPACT_BIAS_BYTES = 2 * FLOAT_FACE_BYTES;  // it fills the first two faces of its tile

// Reads one tile of weights for each pass into cb::weights, where they stay.
FORCE_INLINE void read_weights() {
    for (uint32_t pass = 0; pass < PASSES; ++pass) {
        const uint32_t to = get_write_ptr(cb::weights) + pass * WEIGHT_TILE_BYTES;
        noc_async_read(tensor::weights().get_noc_addr(pass), to, WEIGHT_TILE_BYTES);
    }
    noc_async_read_barrier();
    cb_push_back(cb::weights, PASSES);
}

// Reads the first `bytes` of one tile of the bias into cb::bias.
FORCE_INLINE void read_bias(uint32_t tile, uint32_t bytes) {
    cb_reserve_back(cb::bias, 1);
    noc_async_read(tensor::bias().get_noc_addr(tile), get_write_ptr(cb::bias), bytes);
    noc_async_read_barrier();
    cb_push_back(cb::bias, 1);
}

void kernel_main() {
    const uint32_t first = first_tile();
    const uint32_t end = end_tile();
    const Gatherer gatherer(cb::reader_patches, cb::reader_segments);
    gatherer.fetch(first);
    read_weights();
    if constexpr (COMPACT_BIAS) {
        read_bias(0, COMPACT_BIAS_BYTES);
    }

    for (uint32_t tile = first; tile < end; ++tile) {
        if ((tile - first) % GATHERERS == 0) {
            gatherer.gather(tile);
        }
        if constexpr (!COMPACT_BIAS) {
            read_bias(tile, FLOAT_TILE_BYTES);
        }
    }
}
