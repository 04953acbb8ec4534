// One transfer over the NoC, and what its addresses tell: which cores, which tensor and which buffer it touches.

#include "buffers.h"

namespace watch {

// A range of bytes in one core's memory. Iterating over it gives the aligned words that lie wholly inside.
struct Span {
    uint32_t start;
    uint32_t bytes;

    bool overlaps(Span other) const { return start < other.start + other.bytes && other.start < start + bytes; }

    volatile tt_l1_ptr uint32_t* begin() const { return reinterpret_cast<volatile uint32_t*>((start + 3) & ~3u); }
    volatile tt_l1_ptr uint32_t* end() const {
        const uint32_t bytes_before_first_word = bytes < 4 ? bytes : -start % 4;
        return begin() + (bytes - bytes_before_first_word) / 4;
    }
};

enum Kind : uint8_t { READ, WRITE, POSTED_WRITE, ATOMIC };

struct Transfer {
    uint64_t remote;  // a NoC address: the core, or a multicast's rectangle of cores, and the address there
    Span local;       // a read's target, or a write's source
    Kind kind;
    uint8_t noc;
    uint8_t vc;  // the virtual channel
    bool multicast;
    bool signal;        // it sets a semaphore, or is a write that is known to have landed
    bool loopback;      // a multicast that also reaches its sender
    bool left;          // a read has really been made; a write has been flushed
    bool followed;      // by a semaphore that cannot overtake it
    uint32_t site;      // of the call that started it
    uint32_t checksum;  // of a write's source at that time

    Span remote_span() const { return {uint32_t(remote), local.bytes}; }
    bool is_write() const { return kind == WRITE || kind == POSTED_WRITE; }
    bool is_unsent_write() const { return is_write() && !left; }
    bool is_data_write() const { return is_write() && !signal; }

    bool has_same_path_as(const Transfer& other) const {
        return noc == other.noc && vc == other.vc && multicast == other.multicast;
    }

    // A NoC address has four coordinates: x and y of the core, then x and y of a multicast's other corner.
    uint32_t coordinate(uint32_t index) const {
        return (remote >> (NOC_ADDR_LOCAL_BITS + index * NOC_ADDR_NODE_ID_BITS)) & NOC_NODE_ID_MASK;
    }

    // The highest or the lowest coordinate that it reaches along an axis. The corners may come in either order.
    uint32_t edge(uint32_t axis, bool highest) const {
        const uint32_t end = coordinate(axis);
        const uint32_t start = coordinate(axis + 2);
        if (!multicast) {
            return end;
        }
        return (end > start) == highest ? end : start;
    }
    uint32_t lowest(uint32_t axis) const { return edge(axis, false); }
    uint32_t highest(uint32_t axis) const { return edge(axis, true); }

    WATCH_HOOK bool has_a_core_in_common_with(const Transfer& other) const {
        for (uint32_t axis = 0; axis < 2; ++axis) {
            if (lowest(axis) > other.highest(axis) || other.lowest(axis) > highest(axis)) {
                return false;
            }
        }
        return true;
    }

    // Whether it writes to its own sender, whose address `this_core` holds.
    bool lands_on(const Transfer& this_core) const {
        return (!multicast || loopback) && has_a_core_in_common_with(this_core);
    }
};

// A sum of the span's words, which shows whether they have changed.
WATCH_HOOK uint32_t checksum(Span span) {
    invalidate_l1_cache();
    uint32_t sum = 0;
#pragma GCC unroll 4
    for (const uint32_t word : span) {
        sum = sum * 31 + word;
    }
    return sum;
}

// Whether the remote end is a DRAM bank.
WATCH_HOOK bool in_dram(const Transfer& transfer) {
    for (uint32_t bank = 0; bank < NUM_DRAM_BANKS; ++bank) {
        const uint64_t bank_start = get_noc_addr_from_bank_id<true>(bank, 0, transfer.noc);
        if (bank_start >> NOC_ADDR_LOCAL_BITS == transfer.remote >> NOC_ADDR_LOCAL_BITS) {
            return !transfer.multicast;
        }
    }
    return false;
}

// The bit of the tensor at the remote end, or 0. It is the one that starts nearest below the remote address, in the
// same kind of memory. The tensors' addresses are the first common run-time arguments.
WATCH_HOOK uint32_t tensor_bit(const Transfer& transfer) {
    const bool is_dram = in_dram(transfer);
    const uint32_t address = uint32_t(transfer.remote);
    uint32_t bit = 0;
    uint32_t nearest_start = 0;
    for (uint32_t index = 0; index < WATCH_TENSORS; ++index) {
        const uint32_t start = get_common_arg_val<uint32_t>(index);
        if (has_bit(WATCH_IN_DRAM, index) == is_dram && nearest_start < start && start <= address) {
            bit = 1u << index;
            nearest_start = start;
        }
    }
    return bit;
}

// How far into a circular buffer a span reaches. Both counts are 0 for a span that is in no buffer.
struct Reach {
    uint32_t buffer;
    uint32_t pages_from_front;  // from the read pointer to the span's end
    uint32_t pages_from_back;   // from the write pointer to the span's end
};

WATCH_HOOK Reach reach_of(Span span) {
    if (span.bytes == 0) {
        return {};
    }
    const uint32_t last_byte = span.start + span.bytes - 1;
    for (uint32_t buffer = 0; buffer < WATCH_BUFFERS; ++buffer) {
        const LocalCBInterface& fifo = get_local_cb_interface(buffer);
        const uint32_t fifo_start = fifo.fifo_limit - fifo.fifo_size;
        if (capacity(buffer) && fifo_start <= span.start && last_byte < fifo.fifo_limit) {
            auto pages_from = [&](uint32_t pointer) {
                const uint32_t distance = (last_byte + fifo.fifo_size - pointer) % fifo.fifo_size;
                return distance / fifo.fifo_page_size + 1;
            };
            return {buffer, pages_from(fifo.fifo_rd_ptr), pages_from(fifo.fifo_wr_ptr)};
        }
    }
    return {};
}

// The bytes of so many of a buffer's pages, from an address on.
inline Span pages_at(uint32_t address, uint32_t buffer, uint32_t pages) {
    return {address, pages * get_local_cb_interface(buffer).fifo_page_size};
}

}  // namespace watch
