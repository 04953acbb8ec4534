// Brings the same run of tiles to every core, BLOCK at a time. Only the first core reads DRAM.

#include "sharing.h"

void kernel_main() {
    const auto x = tensor::x();
    const Team everybody{0, CORES - 1, CORES - 1, 0, 1};
    for (uint32_t first = 0; first < argument(1); first += BLOCK) {
        share(everybody, x, first, BLOCK, cb::in);
    }
    noc_async_full_barrier();
}
