// DRAM -> cb::row: this core's part of the input row.
// With several cores: cb::partial -> every core's cb::partials.

#include "se_layout.h"
#include "../common/transfers.h"

FORCE_INLINE void read_row() {
    const auto x = tensor::x();
    const uint32_t first_tile = core_index() * TILES;
    const uint32_t row = get_write_ptr(cb::row);
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const uint64_t from = x.get_noc_addr(first_tile + tile);
        const uint32_t to = row + 2 * tile * SLOT_BYTES;
        noc_async_read<FACE_ROW_BYTES>(from, to, FACE_ROW_BYTES);
        noc_async_read<FACE_ROW_BYTES>(from + FACE_BYTES, to + SLOT_BYTES, FACE_ROW_BYTES);
    }
    noc_async_read_barrier();

    // Tile padding may hold anything, and NaN times a zero weight is not zero.
    if (CHANNELS % 32 != 0 && core_index() == CORES - 1) {
        auto* last = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(row + 2 * (TILES - 1) * SLOT_BYTES);
#pragma GCC unroll 32
        for (uint32_t column = CHANNELS % 32; column < 32; ++column) {
            last[column / 16 * SLOT_BYTES / 4 + column % 16] = 0;
        }
    }
    cb_push_back(cb::row, 1);
}

// The cores fill a rectangle. Semaphore i says that core i's partial has arrived: it is sent behind the data, on the
// same virtual channel. Both include the sender, because wolfpine cannot leave it out of a multicast.
FORCE_INLINE void swap_partials() {
    const uint64_t all = rectangle(0, CORES - 1);
    const uint32_t my_slot = get_write_ptr(cb::partials) + core_index() * SLOT_BYTES;
    const uint32_t my_flag = get_semaphore(core_index());
    const uint32_t partial = get_read_ptr(cb::partial);
    noc_semaphore_set(semaphore(core_index()), 1);

    cb_wait_front(cb::partial, 1);
    noc_async_write_multicast_loopback_src(partial, all | my_slot, SLOT_BYTES, CORES);
    noc_async_writes_flushed();
    noc_semaphore_set_multicast_loopback_src(my_flag, all | my_flag, CORES);
    noc_async_write_barrier();
#pragma GCC unroll 16
    for (uint32_t core = 0; core < CORES; ++core) {
        noc_semaphore_wait(semaphore(core), 1);
    }
    cb_push_back(cb::partials, 1);
}

void kernel_main() {
    read_row();
    if constexpr (CORES > 1) {
        swap_partials();
    }
}
