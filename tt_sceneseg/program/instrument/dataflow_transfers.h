// Stand-ins for the API's reads and writes. Each has the signature of the call that dataflow_calls.h replaces with it.
//
// A read is handed to watch::read(), which decides when it is really made. A write is entered in the books, and then
// made. Parameters that only tune a call, or concern the profiler, are accepted and not used.

#include "in_flight.h"

namespace watch {

constexpr uint32_t ANY_SIZE = NOC_MAX_BURST_SIZE + 1;  // as a template's size limit: a transfer may take many packets
constexpr uint8_t UNICAST_VC = NOC_UNICAST_WRITE_VC;
constexpr uint8_t MULTICAST_VC = NOC_MULTICAST_WRITE_VC;

// What a `set_state` call leaves for the `with_state` calls that follow it.
struct State {
    uint64_t remote;
    uint32_t bytes;
    uint32_t vc;

    // The NoC address of `address` on the core that was set.
    uint64_t on_remote_core(uint32_t address) const { return (remote >> 32 << 32) | address; }
};
inline State read_state[NUM_NOCS];
inline State write_state[NUM_NOCS];

inline void writing(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc, uint32_t vc, bool posted) {
    const Kind kind = posted ? POSTED_WRITE : WRITE;
    sending({.remote = to, .local = {from, bytes}, .kind = kind, .noc = noc, .vc = uint8_t(vc)});
}

inline void multicasting(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc, uint8_t vc, bool loopback) {
    sending({
        .remote = to,
        .local = {from, bytes},
        .kind = WRITE,
        .noc = noc,
        .vc = vc,
        .multicast = true,
        .loopback = loopback,
    });
}

// The size of a page, which each kind of address generator gives in a way of its own.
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

template <typename Pages>
uint32_t shard_bytes(const Pages& pages) {
    return page_bytes(pages) * pages.dspec().shard_volume();
}

}  // namespace watch

// Reads

template <uint32_t max_bytes = watch::ANY_SIZE, bool traced = true>
void watched_read(uint64_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t /*vc*/ = 0) {
    watch::read(from, to, bytes, noc);
}

template <typename Pages, bool traced = true>
void watched_read_page(uint32_t id, const Pages& pages, uint32_t to, uint32_t offset = 0, uint8_t noc = noc_index) {
    watch::read(pages.get_noc_addr(id, offset, noc), to, watch::page_bytes(pages), noc);
}

template <typename Pages>
void watched_read_shard(uint32_t id, const Pages& pages, uint32_t to, uint8_t noc = noc_index) {
    watch::read(pages.get_shard_noc_addr(id, 0, noc), to, watch::shard_bytes(pages), noc);
}

// Stateful reads

template <auto... options>
void watched_set_read(uint8_t noc, uint32_t /*command*/, uint64_t from, uint32_t bytes = 0, uint32_t /*vc*/ = 0) {
    watch::read_state[noc] = {.remote = from, .bytes = bytes};
}

template <bool use_vc = false>
void watched_set_packet_read(uint64_t from, uint32_t bytes, uint32_t /*vc*/ = 0, uint8_t noc = noc_index) {
    watch::read_state[noc] = {.remote = from, .bytes = bytes};
}

inline void watched_set_any_read(uint64_t from, uint8_t noc = noc_index) { watch::read_state[noc] = {.remote = from}; }

template <bool counted = true, bool use_vc = false>
void watched_packet_read_as_set(uint32_t from, uint32_t to, uint32_t /*vc*/ = 0, uint8_t noc = noc_index) {
    const watch::State& state = watch::read_state[noc];
    watch::read(state.on_remote_core(from), to, state.bytes, noc);
}

template <bool counted = true>
void watched_any_read_as_set(uint32_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index) {
    watch::read(watch::read_state[noc].on_remote_core(from), to, bytes, noc);
}

// This does nothing, because each read that is really made counts itself.
inline void watched_count_reads(uint32_t /*reads*/, uint8_t /*noc*/ = noc_index) {}

// Writes

template <uint32_t max_bytes = watch::ANY_SIZE, bool traced = true, bool posted = false>
void watched_write(
    uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t vc = watch::UNICAST_VC) {
    watch::writing(from, to, bytes, noc, vc, posted);
    noc_async_write<watch::ANY_SIZE, /*traced=*/false, posted>(from, to, bytes, noc, vc);
}

template <bool traced = true, bool posted = false>
void watched_write_packet(
    uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t vc = watch::UNICAST_VC) {
    watched_write<watch::ANY_SIZE, /*traced=*/true, posted>(from, to, bytes, noc, vc);
}

// With `bytes` 0, it writes the whole page.
template <typename Pages, bool traced = true, bool posted = false>
void watched_write_page(
    uint32_t id, const Pages& pages, uint32_t from, uint32_t bytes = 0, uint32_t offset = 0, uint8_t noc = noc_index) {
    const uint64_t to = pages.get_noc_addr(id, offset, noc);
    watched_write_packet</*traced=*/true, posted>(from, to, bytes ? bytes : watch::page_bytes(pages), noc);
}

template <typename Pages>
void watched_write_tile(uint32_t id, const Pages& pages, uint32_t from, uint8_t noc = noc_index) {
    watched_write_page(id, pages, from, /*bytes=*/0, /*offset=*/0, noc);
}

template <typename Spec, bool posted = false>
void watched_write_shard(uint32_t id, const TensorAccessor<Spec>& pages, uint32_t from, uint8_t noc = noc_index) {
    const uint64_t to = pages.get_shard_noc_addr(id, 0, noc);
    watched_write_packet</*traced=*/true, posted>(from, to, watch::shard_bytes(pages), noc);
}

// Multicasts

template <uint32_t max_bytes = watch::ANY_SIZE>
void watched_multicast(
    uint32_t from,
    uint64_t to,
    uint32_t bytes,
    uint32_t cores,
    bool linked = false,
    uint8_t noc = noc_index,
    uint8_t vc = watch::MULTICAST_VC) {
    watch::multicasting(from, to, bytes, noc, vc, /*loopback=*/false);
    noc_async_write_multicast(from, to, bytes, cores, linked, noc, vc);
}

inline void watched_loopback(
    uint32_t from, uint64_t to, uint32_t bytes, uint32_t cores, bool linked = false, uint8_t noc = noc_index) {
    watch::multicasting(from, to, bytes, noc, watch::MULTICAST_VC, /*loopback=*/true);
    noc_async_write_multicast_loopback_src(from, to, bytes, cores, linked, noc);
}

// Stateful writes

template <bool posted = false, bool one_packet = false>
void watched_set_write(uint8_t noc, uint32_t command, uint64_t to, uint32_t bytes = 0, uint32_t vc = 0) {
    watch::write_state[noc] = {.remote = to, .bytes = bytes, .vc = vc};
    ncrisc_noc_write_set_state<posted, one_packet>(noc, command, to, bytes, vc);
}

template <bool posted = false>
void watched_set_packet_write(uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint8_t vc = watch::UNICAST_VC) {
    watched_set_write<posted, /*one_packet=*/true>(noc, write_cmd_buf, to, bytes, vc);
}

template <bool posted = false>
void watched_packet_write_as_set(uint32_t from, uint32_t to, uint8_t noc = noc_index) {
    const watch::State& state = watch::write_state[noc];
    watch::writing(from, state.on_remote_core(to), state.bytes, noc, state.vc, posted);
    noc_async_write_one_packet_with_state<posted>(from, to, noc);
}

template <uint8_t mode, bool posted = false>
void watched_any_write_as_set(uint8_t noc, uint32_t command, uint32_t from, uint32_t to, uint32_t bytes) {
    const watch::State& state = watch::write_state[noc];
    watch::writing(from, state.on_remote_core(to), bytes, noc, state.vc, posted);
    ncrisc_noc_write_any_len_with_state<mode, posted>(noc, command, from, to, bytes);
}
