// Small transfers and addresses that several data-movement kernels need.

#pragma once

#include "tiles.h"

// Starts to fill `bytes` bytes of L1 with zeros. It reads them from the core's block of zeros, so they have landed
// only after the next read barrier.
inline void fill_with_zeros(uint32_t to, uint32_t bytes) {
    for (uint32_t done = 0; done < bytes; done += MEM_ZEROS_SIZE) {
        const uint32_t piece_bytes = smaller_of(bytes - done, MEM_ZEROS_SIZE);
        noc_async_read(get_noc_addr(MEM_ZEROS_BASE), to + done, piece_bytes);
    }
}

// Returns a pointer to one of this core's semaphores.
inline volatile tt_l1_ptr uint32_t* semaphore(uint32_t index) {
    return reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_semaphore(index));
}

// Returns the multicast address of the rectangle between two of the program's cores. Combine it with an L1 address
// by `|`. The two NoCs run in opposite directions, so the corner that comes first depends on this processor's NoC.
inline uint64_t rectangle(uint32_t top_left, uint32_t bottom_right) {
    const uint32_t first = noc_index == 0 ? top_left : bottom_right;
    const uint32_t last = noc_index == 0 ? bottom_right : top_left;
    return get_noc_multicast_addr(CORE_X[first], CORE_Y[first], CORE_X[last], CORE_Y[last], 0);
}
