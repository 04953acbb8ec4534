// One core reads tiles from DRAM, and passes them on to a rectangle of cores whose first it is.

#pragma once

#include "../../../tt_sceneseg/tt/common/transfers.h"

struct Team {
    uint32_t first_core;
    uint32_t last_core;
    uint32_t receivers;
    uint32_t ready;    // a semaphore of the first core, which counts the receivers that have room
    uint32_t arrived;  // one of the receivers
};

template <typename Tensor>
FORCE_INLINE void start_reads(const Tensor& tensor, uint32_t first_tile, uint32_t tiles, uint32_t buffer) {
    const uint32_t tile_bytes = get_tile_size(buffer);
    const uint32_t to = get_write_ptr(buffer);
    for (uint32_t tile = 0; tile < tiles; ++tile) {
        noc_async_read(tensor.get_noc_addr(first_tile + tile), to + tile * tile_bytes, tile_bytes);
    }
}

template <typename Tensor>
FORCE_INLINE void share(const Team& team, const Tensor& tensor, uint32_t first_tile, uint32_t tiles, uint32_t buffer) {
    cb_reserve_back(buffer, tiles);
    if (core_index() == team.first_core) {
        start_reads(tensor, first_tile, tiles, buffer);
        noc_async_read_barrier();
        noc_semaphore_wait(semaphore(team.ready), team.receivers);
        noc_semaphore_set(semaphore(team.ready), 0);
        noc_semaphore_set(semaphore(team.arrived), 1);

        const uint64_t all = rectangle(team.first_core, team.last_core);
        const uint32_t data = get_write_ptr(buffer);
        const uint32_t signal = get_semaphore(team.arrived);
        noc_async_write_multicast(data, all | data, tiles * get_tile_size(buffer), team.receivers, /*linked=*/true);
        noc_semaphore_set_multicast(signal, all | signal, team.receivers);
        noc_async_writes_flushed();
    } else {
        noc_semaphore_set(semaphore(team.arrived), 0);
        noc_semaphore_inc(get_noc_addr(CORE_X[team.first_core], CORE_Y[team.first_core], get_semaphore(team.ready)), 1);
        noc_semaphore_wait(semaphore(team.arrived), 1);
    }
    cb_push_back(buffer, tiles);
}
