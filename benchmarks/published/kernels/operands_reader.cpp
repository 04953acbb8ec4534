// Brings a core the tiles of `a` that its row has in common, and those of `b` that its column has.

#include "sharing.h"

void kernel_main() {
    const uint32_t row = core_index() / SIDE;
    const uint32_t column = core_index() % SIDE;
    if constexpr (MULTICASTS) {
        const Team of_the_row{row * SIDE, row * SIDE + SIDE - 1, SIDE - 1, 0, 1};
        const Team of_the_column{column, CORES - SIDE + column, SIDE - 1, 2, 3};
        share(of_the_row, tensor::a(), row * A_TILES, A_TILES, cb::a);
        share(of_the_column, tensor::b(), column * B_TILES, B_TILES, cb::b);
        noc_async_full_barrier();
    } else {
        start_reads(tensor::a(), row * A_TILES, A_TILES, cb::a);
        start_reads(tensor::b(), column * B_TILES, B_TILES, cb::b);
        noc_async_read_barrier();
        cb_push_back(cb::a, A_TILES);
        cb_push_back(cb::b, B_TILES);
    }
}
