// The data-movement API, with each call told to transfers.h. ttnn's `Noc`, `Semaphore` and `CircularBuffer` classes are
// included after this, and so are built on these too. sites.py lists the calls that are left out.

#include "transfers.h"

namespace watch {

constexpr uint32_t ANY_SIZE = NOC_MAX_BURST_SIZE + 1;
constexpr uint8_t UNICAST = NOC_UNICAST_WRITE_VC, MULTICAST = NOC_MULTICAST_WRITE_VC;

struct State {
    uint64_t remote;
    uint32_t bytes, vc;
    uint64_t at(uint32_t address) const { return remote >> 32 << 32 | address; }
};
inline State read_state[NUM_NOCS], write_state[NUM_NOCS];

inline void writing(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc, uint32_t vc, bool posted = false) {
    sending({to, {from, bytes}, posted ? POSTED_WRITE : WRITE, noc, uint8_t(vc)});
}
inline void multicasting(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc, uint8_t vc, bool loopback = false) {
    sending({to, {from, bytes}, WRITE, noc, vc, true, false, loopback});
}
inline void setting(uint32_t from, uint64_t to, uint8_t noc, uint8_t vc, bool multicast) {
    sending({to, {from, 4}, WRITE, noc, vc, multicast, true});
}
inline void incrementing(uint64_t to, uint8_t noc, uint8_t vc, bool multicast, bool posted) {
    sending({to, {}, posted ? POSTED_WRITE : ATOMIC, noc, vc, multicast, true, false, true});
}

template <typename Pages>
uint32_t page_bytes(const Pages& pages) {
    if constexpr (has_get_aligned_page_size_v<Pages>) {
        return pages.get_aligned_page_size();
    } else if constexpr (has_page_size_v<Pages>) {
        return pages.page_size;
    } else {
        return 1 << pages.log_base_2_of_page_size;
    }
}

}  // namespace watch

// Reads

template <uint32_t = watch::ANY_SIZE, bool = true>
void watched_read(uint64_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t = 0) {
    watch::read(from, to, bytes, noc);
}
template <typename Pages, bool = true>
void watched_read_page(uint32_t id, const Pages& pages, uint32_t to, uint32_t offset = 0, uint8_t noc = noc_index) {
    watch::read(pages.get_noc_addr(id, offset, noc), to, watch::page_bytes(pages), noc);
}
template <typename Pages>
void watched_read_shard(uint32_t id, const Pages& pages, uint32_t to, uint8_t noc = noc_index) {
    watch::read(pages.get_shard_noc_addr(id, 0, noc), to, watch::page_bytes(pages) * pages.dspec().shard_volume(), noc);
}
template <auto...>
void watched_set_read(uint8_t noc, uint32_t, uint64_t from, uint32_t bytes = 0, uint32_t = 0) {
    watch::read_state[noc] = {from, bytes};
}
template <bool = false>
void watched_set_packet_read(uint64_t from, uint32_t bytes, uint32_t = 0, uint8_t noc = noc_index) {
    watch::read_state[noc] = {from, bytes};
}
inline void watched_set_any_read(uint64_t from, uint8_t noc = noc_index) { watch::read_state[noc] = {from}; }
template <bool = true, bool = false>
void watched_packet_read_as_set(uint32_t from, uint32_t to, uint32_t = 0, uint8_t noc = noc_index) {
    watch::read(watch::read_state[noc].at(from), to, watch::read_state[noc].bytes, noc);
}
template <bool = true>
void watched_any_read_as_set(uint32_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index) {
    watch::read(watch::read_state[noc].at(from), to, bytes, noc);
}
inline void watched_count_reads(uint32_t, uint8_t = noc_index) {}  // each read that is really made counts itself

// Writes

template <uint32_t = watch::ANY_SIZE, bool = true, bool posted = false>
void watched_write(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t vc = watch::UNICAST) {
    watch::writing(from, to, bytes, noc, vc, posted);
    noc_async_write<watch::ANY_SIZE, false, posted>(from, to, bytes, noc, vc);
}
template <bool = true, bool posted = false>
void watched_write_packet(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t vc = watch::UNICAST) {
    watched_write<watch::ANY_SIZE, true, posted>(from, to, bytes, noc, vc);
}
template <typename Pages, bool = true, bool posted = false>
void watched_write_page(
    uint32_t id, const Pages& pages, uint32_t from, uint32_t bytes = 0, uint32_t offset = 0, uint8_t noc = noc_index) {
    watched_write_packet<true, posted>(from, pages.get_noc_addr(id, offset, noc), bytes ?: watch::page_bytes(pages), noc);
}
template <typename Pages>
void watched_write_tile(uint32_t id, const Pages& pages, uint32_t from, uint8_t noc = noc_index) {
    watched_write_page(id, pages, from, 0, 0, noc);
}
template <typename Spec, bool posted = false>
void watched_write_shard(uint32_t id, const TensorAccessor<Spec>& pages, uint32_t from, uint8_t noc = noc_index) {
    const uint32_t bytes = watch::page_bytes(pages) * pages.dspec().shard_volume();
    watched_write_packet<true, posted>(from, pages.get_shard_noc_addr(id, 0, noc), bytes, noc);
}
template <uint32_t = watch::ANY_SIZE>
void watched_multicast(
    uint32_t from, uint64_t to, uint32_t bytes, uint32_t cores, bool linked = false, uint8_t noc = noc_index,
    uint8_t vc = watch::MULTICAST) {
    watch::multicasting(from, to, bytes, noc, vc);
    noc_async_write_multicast(from, to, bytes, cores, linked, noc, vc);
}
inline void watched_loopback(
    uint32_t from, uint64_t to, uint32_t bytes, uint32_t cores, bool linked = false, uint8_t noc = noc_index) {
    watch::multicasting(from, to, bytes, noc, watch::MULTICAST, true);
    noc_async_write_multicast_loopback_src(from, to, bytes, cores, linked, noc);
}
template <bool posted = false, bool one_packet = false>
void watched_set_write(uint8_t noc, uint32_t command, uint64_t to, uint32_t bytes = 0, uint32_t vc = 0) {
    watch::write_state[noc] = {to, bytes, vc};
    ncrisc_noc_write_set_state<posted, one_packet>(noc, command, to, bytes, vc);
}
template <bool posted = false>
void watched_set_packet_write(uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint8_t vc = watch::UNICAST) {
    watched_set_write<posted, true>(noc, write_cmd_buf, to, bytes, vc);
}
template <bool posted = false>
void watched_packet_write_as_set(uint32_t from, uint32_t to, uint8_t noc = noc_index) {
    const watch::State& state = watch::write_state[noc];
    watch::writing(from, state.at(to), state.bytes, noc, state.vc, posted);
    noc_async_write_one_packet_with_state<posted>(from, to, noc);
}
template <uint8_t mode, bool posted = false>
void watched_any_write_as_set(uint8_t noc, uint32_t command, uint32_t from, uint32_t to, uint32_t bytes) {
    watch::writing(from, watch::write_state[noc].at(to), bytes, noc, watch::write_state[noc].vc, posted);
    ncrisc_noc_write_any_len_with_state<mode, posted>(noc, command, from, to, bytes);
}

// Semaphores

template <bool posted = false>
void watched_increment(uint64_t to, uint32_t by, uint8_t noc = noc_index, uint8_t vc = watch::UNICAST) {
    watch::incrementing(to, noc, vc, false, posted);
    noc_semaphore_inc<posted>(to, by, noc, vc);
}
template <bool posted = false>
void watched_increment_all(uint64_t to, uint32_t by, uint32_t cores, uint8_t noc = noc_index, uint8_t vc = watch::MULTICAST) {
    watch::incrementing(to, noc, vc, true, posted);
    noc_semaphore_inc_multicast<posted>(to, by, cores, noc, vc);
}
inline void watched_set_remote(uint32_t from, uint64_t to, uint8_t noc = noc_index) {
    watch::setting(from, to, noc, watch::UNICAST, false);
    noc_semaphore_set_remote(from, to, noc);
}
inline void watched_set_others(
    uint32_t from, uint64_t to, uint32_t cores, bool linked = false, uint8_t noc = noc_index, uint8_t vc = watch::MULTICAST) {
    watch::setting(from, to, noc, vc, true);
    noc_semaphore_set_multicast(from, to, cores, linked, noc, vc);
}
inline void watched_set_all(uint32_t from, uint64_t to, uint32_t cores, bool linked = false, uint8_t noc = noc_index) {
    watch::setting(from, to, noc, watch::MULTICAST, true);
    noc_semaphore_set_multicast_loopback_src(from, to, cores, linked, noc);
}
inline void watched_await(volatile tt_l1_ptr uint32_t* at, uint32_t value) {
    watch::awaiting_signal();
    noc_semaphore_wait(at, value);
}
inline void watched_await_min(volatile tt_l1_ptr uint32_t* at, uint32_t value) {
    watch::awaiting_signal();
    noc_semaphore_wait_min(at, value);
}

// Barriers

#define WATCH_BEFORE(name, ...)                              \
    inline void watched_##name(uint8_t noc = noc_index) {    \
        using namespace watch;                               \
        __VA_ARGS__;                                         \
        noc_async_##name(noc);                               \
    }
WATCH_BEFORE(read_barrier, barrier(READ, noc))
WATCH_BEFORE(write_barrier, barrier(WRITE, noc))
WATCH_BEFORE(atomic_barrier, barrier(ATOMIC, noc))
WATCH_BEFORE(writes_flushed, flushing(WRITE, noc))
WATCH_BEFORE(posted_writes_flushed, flushing(POSTED_WRITE, noc))
WATCH_BEFORE(full_barrier, barrier(READ, noc), barrier(WRITE, noc), barrier(ATOMIC, noc), flushing(POSTED_WRITE, noc))

// Circular buffers

inline void watched_reserve(int32_t buffer, int32_t pages) { cb_reserve_back(buffer, pages), watch::reserved(buffer, pages); }
inline void watched_wait(int32_t buffer, int32_t pages) { cb_wait_front(buffer, pages), watch::waited(buffer, pages); }
inline void watched_push(int32_t buffer, int32_t pages) { watch::handing_on(buffer, pages), cb_push_back(buffer, pages); }
inline void watched_pop(int32_t buffer, int32_t pages) { watch::handing_back(buffer, pages), cb_pop_front(buffer, pages); }
inline bool watched_has_room(int32_t buffer, int32_t pages) {
    return cb_pages_reservable_at_back(buffer, pages) && (watch::reserved(buffer, pages), true);
}
inline bool watched_has_pages(int32_t buffer, int32_t pages) {
    return cb_pages_available_at_front(buffer, pages) && (watch::waited(buffer, pages), true);
}

#define noc_async_read watched_read
#define noc_async_read_one_packet watched_read
#define noc_async_read_page watched_read_page
#define noc_async_read_tile watched_read_page
#define noc_async_read_shard watched_read_shard
#define ncrisc_noc_read_set_state watched_set_read
#define noc_async_read_one_packet_set_state watched_set_packet_read
#define noc_async_read_set_state watched_set_any_read
#define noc_async_read_one_packet_with_state watched_packet_read_as_set
#define noc_async_read_with_state watched_any_read_as_set
#define noc_async_read_inc_num_issued watched_count_reads
#define noc_async_write watched_write
#define noc_async_write_one_packet watched_write_packet
#define noc_async_write_page watched_write_page
#define noc_async_write_tile watched_write_tile
#define noc_async_write_shard watched_write_shard
#define noc_async_write_multicast watched_multicast
#define noc_async_write_multicast_one_packet watched_multicast
#define noc_async_write_multicast_loopback_src watched_loopback
#define ncrisc_noc_write_set_state watched_set_write
#define noc_async_write_one_packet_set_state watched_set_packet_write
#define noc_async_write_one_packet_with_state watched_packet_write_as_set
#define ncrisc_noc_write_any_len_with_state watched_any_write_as_set
#define noc_semaphore_inc watched_increment
#define noc_semaphore_inc_multicast watched_increment_all
#define noc_semaphore_set_remote watched_set_remote
#define noc_semaphore_set_multicast watched_set_others
#define noc_semaphore_set_multicast_loopback_src watched_set_all
#define noc_semaphore_wait watched_await
#define noc_semaphore_wait_min watched_await_min
#define noc_async_read_barrier watched_read_barrier
#define noc_async_write_barrier watched_write_barrier
#define noc_async_atomic_barrier watched_atomic_barrier
#define noc_async_writes_flushed watched_writes_flushed
#define noc_async_posted_writes_flushed watched_posted_writes_flushed
#define noc_async_full_barrier watched_full_barrier
#define cb_reserve_back watched_reserve
#define cb_wait_front watched_wait
#define cb_push_back watched_push
#define cb_pop_front watched_pop
#define cb_pages_reservable_at_back watched_has_room
#define cb_pages_available_at_front watched_has_pages

void watched_kernel_main();
void kernel_main() {
    watch::dawdle();
    watched_kernel_main();
    watch::finish();
}
#define kernel_main watched_kernel_main
