// Stand-ins for the API's semaphores, barriers and circular buffers. Each tells the books, and makes the real call.
//
// dataflow_calls.h includes this after dataflow_transfers.h, on which it builds.

namespace watch {

// A semaphore is about to be set to the word at `from`.
inline void setting(uint32_t from, uint64_t to, uint8_t noc, uint8_t vc, bool multicast) {
    sending({
        .remote = to,
        .local = {from, sizeof(uint32_t)},
        .kind = WRITE,
        .noc = noc,
        .vc = vc,
        .multicast = multicast,
        .signal = true,
    });
}

// A semaphore is about to be incremented. That has no source in L1.
inline void incrementing(uint64_t to, uint8_t noc, uint8_t vc, bool multicast, bool posted) {
    sending({
        .remote = to,
        .local = {},
        .kind = posted ? POSTED_WRITE : ATOMIC,
        .noc = noc,
        .vc = vc,
        .multicast = multicast,
        .signal = true,
        .left = true,
    });
}

}  // namespace watch

// Semaphores

template <bool posted = false>
void watched_increment(uint64_t to, uint32_t by, uint8_t noc = noc_index, uint8_t vc = watch::UNICAST_VC) {
    watch::incrementing(to, noc, vc, /*multicast=*/false, posted);
    noc_semaphore_inc<posted>(to, by, noc, vc);
}

template <bool posted = false>
void watched_increment_all(
    uint64_t to, uint32_t by, uint32_t cores, uint8_t noc = noc_index, uint8_t vc = watch::MULTICAST_VC) {
    watch::incrementing(to, noc, vc, /*multicast=*/true, posted);
    noc_semaphore_inc_multicast<posted>(to, by, cores, noc, vc);
}

inline void watched_set_remote(uint32_t from, uint64_t to, uint8_t noc = noc_index) {
    watch::setting(from, to, noc, watch::UNICAST_VC, /*multicast=*/false);
    noc_semaphore_set_remote(from, to, noc);
}

inline void watched_set_others(
    uint32_t from,
    uint64_t to,
    uint32_t cores,
    bool linked = false,
    uint8_t noc = noc_index,
    uint8_t vc = watch::MULTICAST_VC) {
    watch::setting(from, to, noc, vc, /*multicast=*/true);
    noc_semaphore_set_multicast(from, to, cores, linked, noc, vc);
}

inline void watched_set_all(uint32_t from, uint64_t to, uint32_t cores, bool linked = false, uint8_t noc = noc_index) {
    watch::setting(from, to, noc, watch::MULTICAST_VC, /*multicast=*/true);
    noc_semaphore_set_multicast_loopback_src(from, to, cores, linked, noc);
}

inline void watched_await(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    watch::awaiting_signal();
    noc_semaphore_wait(semaphore, value);
}

inline void watched_await_min(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    watch::awaiting_signal();
    noc_semaphore_wait_min(semaphore, value);
}

// Barriers and flushes

inline void watched_read_barrier(uint8_t noc = noc_index) {
    watch::barrier(watch::READ, noc);
    noc_async_read_barrier(noc);
}

inline void watched_write_barrier(uint8_t noc = noc_index) {
    watch::barrier(watch::WRITE, noc);
    noc_async_write_barrier(noc);
}

inline void watched_atomic_barrier(uint8_t noc = noc_index) {
    watch::barrier(watch::ATOMIC, noc);
    noc_async_atomic_barrier(noc);
}

inline void watched_writes_flushed(uint8_t noc = noc_index) {
    watch::flushing(watch::WRITE, noc);
    noc_async_writes_flushed(noc);
}

inline void watched_posted_writes_flushed(uint8_t noc = noc_index) {
    watch::flushing(watch::POSTED_WRITE, noc);
    noc_async_posted_writes_flushed(noc);
}

inline void watched_full_barrier(uint8_t noc = noc_index) {
    watch::barrier(watch::READ, noc);
    watch::barrier(watch::WRITE, noc);
    watch::barrier(watch::ATOMIC, noc);
    watch::flushing(watch::POSTED_WRITE, noc);
    noc_async_full_barrier(noc);
}

// Circular buffers

inline void watched_reserve(int32_t buffer, int32_t pages) {
    cb_reserve_back(buffer, pages);
    watch::reserved(buffer, pages);
}

inline void watched_wait(int32_t buffer, int32_t pages) {
    cb_wait_front(buffer, pages);
    watch::waited(buffer, pages);
}

inline void watched_push(int32_t buffer, int32_t pages) {
    watch::before_push(buffer, pages);
    cb_push_back(buffer, pages);
}

inline void watched_pop(int32_t buffer, int32_t pages) {
    watch::before_pop(buffer, pages);
    cb_pop_front(buffer, pages);
}

// A poll that succeeds is as good as a reserve.
inline bool watched_has_room(int32_t buffer, int32_t pages) {
    if (!cb_pages_reservable_at_back(buffer, pages)) {
        return false;
    }
    watch::reserved(buffer, pages);
    return true;
}

// A poll that succeeds is as good as a wait.
inline bool watched_has_pages(int32_t buffer, int32_t pages) {
    if (!cb_pages_available_at_front(buffer, pages)) {
        return false;
    }
    watch::waited(buffer, pages);
    return true;
}
