// Reads this core's part of the input row into cb::row.
// With several cores, it then sends cb::partial to every core's cb::partials.

#include "se_layout.h"
#include "../../program/stores.h"
#include "../common/transfers.h"

// Clears the columns of the row's last tile that lie beyond CHANNELS.
// Tile padding may hold anything, and not every unit makes zero of NaN times a zero weight.
FORCE_INLINE void clear_padding(uint32_t row) {
    constexpr uint32_t ENTRY_WORDS = ENTRY_BYTES / sizeof(uint32_t);
    auto* last_tile = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(row + entries_of(TILES - 1));
#pragma GCC unroll 32
    for (uint32_t column = CHANNELS % TILE_SIDE; column < TILE_SIDE; ++column) {
        const uint32_t half = column / FACE_SIDE;
        last_tile[half * ENTRY_WORDS + column % FACE_SIDE] = 0;
    }
    await_store(&last_tile[ENTRY_WORDS + FACE_SIDE - 1]);
}

// Reads the first row of each of this core's tiles, as a left and a right half.
FORCE_INLINE void read_row() {
    const auto x = tensor::x();
    const uint32_t first_tile = core_index() * TILES;
    const uint32_t row = get_write_ptr(cb::row);
#pragma GCC unroll 8
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        const uint64_t from = x.get_noc_addr(first_tile + tile);
        const uint32_t to = row + entries_of(tile);
        noc_async_read<FACE_ROW_BYTES>(from, to, FACE_ROW_BYTES);
        noc_async_read<FACE_ROW_BYTES>(from + FLOAT_FACE_BYTES, to + ENTRY_BYTES, FACE_ROW_BYTES);
    }
    noc_async_read_barrier();

    if (CHANNELS % 32 != 0 && core_index() == CORES - 1) {
        clear_padding(row);
    }
    cb_push_back(cb::row, 1);
}

// Multicasts this core's partial hidden vector to all the cores, which fill a rectangle, and waits for theirs.
//
// Semaphore i says that core i's partial has arrived. It cannot overtake the data, because it is sent behind them on
// the same virtual channel. Both multicasts include the sender, because wolfpine cannot leave it out.
FORCE_INLINE void swap_partials() {
    const uint64_t all_cores = rectangle(0, CORES - 1);
    const uint32_t my_entry = get_write_ptr(cb::partials) + core_index() * ENTRY_BYTES;
    const uint32_t my_semaphore = get_semaphore(core_index());
    const uint32_t partial = get_read_ptr(cb::partial);
    noc_semaphore_set(semaphore(core_index()), 1);
    await_store(semaphore(core_index()));

    cb_wait_front(cb::partial, 1);
    noc_async_write_multicast_loopback_src(partial, all_cores | my_entry, ENTRY_BYTES, CORES);
    noc_async_writes_flushed();
    noc_semaphore_set_multicast_loopback_src(my_semaphore, all_cores | my_semaphore, CORES);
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
