// One data-movement processor's transfers in flight, as late as a card's NoC may leave them.
//
// A read fills its target with NaN, and lands only at its barrier. A write goes out at once, but counts as unsent
// until a flush and as unacknowledged until a barrier; a checksum shows whether its source changed in between.

#include "buffers.h"

namespace watch {

struct Span {
    uint32_t start, bytes;
    bool meets(Span other) const { return start < other.start + other.bytes && other.start < start + bytes; }
    volatile tt_l1_ptr uint32_t* begin() const { return reinterpret_cast<volatile uint32_t*>((start + 3) & ~3u); }
    volatile tt_l1_ptr uint32_t* end() const { return begin() + (bytes - (bytes < 4 ? bytes : -start % 4)) / 4; }
};

enum Kind : uint8_t { READ, WRITE, POSTED_WRITE, ATOMIC };

struct Transfer {
    uint64_t remote;
    Span local;
    Kind kind;
    uint8_t noc, vc;
    bool multicast, signal, loopback;
    bool left;      // a read has really been made; a write has been flushed
    bool followed;  // by a semaphore that cannot overtake it
    uint32_t site, checksum;

    Span far() const { return {uint32_t(remote), local.bytes}; }
    bool is_write() const { return kind == WRITE || kind == POSTED_WRITE; }
    bool unsent() const { return is_write() && !left; }
    uint32_t corner(uint32_t axis, bool high) const {
        const uint32_t end = remote >> (NOC_ADDR_LOCAL_BITS + axis * NOC_ADDR_NODE_ID_BITS) & NOC_NODE_ID_MASK;
        const uint32_t start = remote >> (NOC_ADDR_LOCAL_BITS + (axis + 2) * NOC_ADDR_NODE_ID_BITS) & NOC_NODE_ID_MASK;
        return !multicast || (end > start) == high ? end : start;
    }
    WATCH_HOOK bool shares_a_core_with(const Transfer& other) const {
        for (uint32_t axis = 0; axis < 2; ++axis) {
            if (corner(axis, false) > other.corner(axis, true) || other.corner(axis, false) > corner(axis, true)) {
                return false;
            }
        }
        return true;
    }
    bool lands_on(const Transfer& here) const { return (!multicast || loopback) && shares_a_core_with(here); }
};

constexpr uint32_t REMEMBERED = 48;  // beyond this, the oldest half and the newest are watched
inline Transfer in_flight[REMEMBERED];
inline uint32_t count;
inline bool has_waited_for_a_signal;

#define WATCH_EACH(t) for (Transfer* t = in_flight; t < in_flight + count; ++t)

template <typename Predicate>
void forget(Predicate done) {
    Transfer* kept = in_flight;
    WATCH_EACH(t) {
        if (!done(*t)) {
            *kept++ = *t;
        }
    }
    count = kept - in_flight;
}

WATCH_HOOK uint32_t checksum(Span span) {
    invalidate_l1_cache();
    uint32_t sum = 0;
#pragma GCC unroll 4
    for (const volatile uint32_t *word = span.begin(), *end = span.end(); word < end; ++word) {
        sum = sum * 31 + *word;
    }
    return sum;
}

WATCH_HOOK bool in_dram(const Transfer& t) {
    for (uint32_t bank = 0; bank < NUM_DRAM_BANKS; ++bank) {
        if (get_noc_addr_from_bank_id<true>(bank, 0, t.noc) >> NOC_ADDR_LOCAL_BITS == t.remote >> NOC_ADDR_LOCAL_BITS) {
            return !t.multicast;
        }
    }
    return false;
}

// The bit of the tensor that starts nearest below the remote address, in the same kind of memory.
WATCH_HOOK uint32_t tensor_bit(const Transfer& t) {
    const bool dram = in_dram(t);
    uint32_t bit = 0, nearest = 0;
    for (uint32_t i = 0; i < WATCH_TENSORS; ++i) {
        const uint32_t start = get_common_arg_val<uint32_t>(i);
        if ((WATCH_IN_DRAM >> i & 1) == dram && nearest < start && start <= uint32_t(t.remote)) {
            bit = 1u << i, nearest = start;
        }
    }
    return bit;
}

// The pages of its buffer from the read pointer, and from the write pointer, to a span's end. 0 outside the buffers.
struct Reach {
    uint32_t buffer, from_front, from_back;
};
WATCH_HOOK Reach reach(Span span) {
    for (uint32_t buffer = 0; buffer < WATCH_BUFFERS && span.bytes; ++buffer) {
        const LocalCBInterface& fifo = get_local_cb_interface(buffer);
        const uint32_t last = span.start + span.bytes - 1;
        if (capacity(buffer) && fifo.fifo_limit - fifo.fifo_size <= span.start && last < fifo.fifo_limit) {
            auto pages = [&](uint32_t from) {
                return (last + fifo.fifo_size - from) % fifo.fifo_size / fifo.fifo_page_size + 1;
            };
            return {buffer, pages(fifo.fifo_rd_ptr), pages(fifo.fifo_wr_ptr)};
        }
    }
    return {0, 0, 0};
}

WATCH_HOOK void make_reads() {
    WATCH_EACH(t) {
        if (t->kind == READ && !t->left) {
            noc_async_read(t->remote, t->local.start, t->local.bytes, t->noc);
            t->left = true;
        }
    }
}

inline void count_bytes(const Transfer& t) {
    volatile uint32_t& bytes = in_dram(t) ? report().dram_bytes : report().noc_bytes;
    bytes = bytes + t.local.bytes;
}

WATCH_HOOK void remember(Transfer t) {
    if (count == REMEMBERED) {
        make_reads();
        forget([](const Transfer& t) { return uint32_t(&t - in_flight) / (REMEMBERED / 4) == 2; });
    }
    t.site = site;
    in_flight[count++] = t;
    count_bytes(t);
}

WATCH_HOOK void read(uint64_t from, uint32_t to, uint32_t bytes, uint8_t noc) {
    const Transfer read{from, {to, bytes}, READ, noc};
    if (WATCH_ONLY_COUNTS) {
        count_bytes(read);
        return noc_async_read(from, to, bytes, noc);
    }
    WATCH_EACH(t) {
        if (t->unsent() && t->local.meets(read.local)) {
            found(OVERWRITTEN_UNSENT, t->site);
        } else if (t->kind == WRITE && !t->signal && t->far().meets(read.far()) && t->shares_a_core_with(read)) {
            found(READ_UNWRITTEN, t->site);
        }
    }
    if (const Reach into = reach(read.local); into.from_back) {
        filling(into.buffer, into.from_back);
    }
    if (has_waited_for_a_signal) {
        report().read_after_signal = report().read_after_signal | tensor_bit(read);
    }
    remember(read);
    const volatile Turn& turn = page().turn;
    if (turn.late_processors >> WATCH_PROCESSOR & 1 && (!turn.late_site || turn.late_site == site)) {
#pragma GCC unroll 8
        for (volatile uint32_t *word = read.local.begin(), *end = read.local.end(); word < end; ++word) {
            *word = ~0u;
        }
    } else {
        noc_async_read(from, to, bytes, noc);
        in_flight[count - 1].left = true;
    }
}

// A semaphore stays behind a write only on the same path, and only once that has left its own command buffer.
WATCH_HOOK void signalling(const Transfer& signal) {
    WATCH_EACH(t) {
        if (t->kind == READ && t->shares_a_core_with(signal)) {
            found(SIGNAL_BEFORE_READ, t->site);
        } else if (t->is_write() && !t->signal && !t->followed && t->shares_a_core_with(signal)) {
            t->followed = t->left && t->noc == signal.noc && t->vc == signal.vc && t->multicast == signal.multicast;
            if (!t->followed) {
                found(SIGNAL_BEFORE_WRITE, t->site);
            }
        } else if (t->is_write() && !t->signal && !t->followed && tensor_bit(*t)) {
            report().announced = report().announced | tensor_bit(*t);
            report().announced_site = site;
        }
    }
}

WATCH_HOOK void sending(Transfer out) {
    if (WATCH_ONLY_COUNTS) {
        return count_bytes(out);
    }
    WATCH_EACH(t) {
        if (t->kind == READ && t->local.meets(out.local)) {
            found(SENT_UNREAD, t->site);
        }
    }
    if (const Reach from = reach(out.local); from.from_front) {
        using_pages(from.buffer, from.from_front);
    }
    if (out.signal) {
        signalling(out);
    } else {
        dawdle();
    }
    out.checksum = checksum(out.local);
    remember(out);
}

WATCH_HOOK void check_source(const Transfer& t) {
    if (t.unsent() && checksum(t.local) != t.checksum) {
        found(OVERWRITTEN_UNSENT, t.site);
    }
}

WATCH_HOOK void flushing(Kind kind, uint8_t noc) {
    WATCH_EACH(t) {
        if (t->kind == kind && t->noc == noc) {
            check_source(*t);
            t->left = true;
        }
    }
}

WATCH_HOOK void barrier(Kind kind, uint8_t noc) {
    if (kind == READ) {
        dawdle();
        make_reads();
    }
    flushing(kind, noc);
    forget([=](const Transfer& t) { return t.kind == kind && t.noc == noc; });
}

// An answer to a semaphore shows that it has left, and that what it followed has landed.
WATCH_HOOK void awaiting_signal() {
    has_waited_for_a_signal = true;
    WATCH_EACH(t) {
        if (t->signal || t->followed) {
            check_source(*t);
            t->left = t->signal = true;  // from here on, only its barrier is missing
        }
    }
}

inline Span pages_at(uint32_t address, uint32_t buffer, uint32_t pages) {
    return {address, pages * get_local_cb_interface(buffer).fifo_page_size};
}

WATCH_HOOK void handing_on(uint32_t buffer, uint32_t pages) {
    const Span span = pages_at(get_write_ptr(buffer), buffer, pages);
    const Transfer here{get_noc_addr(0)};
    WATCH_EACH(t) {
        if (t->kind == READ && t->local.meets(span)) {
            found(PUSHED_UNREAD, t->site, buffer);
        } else if (t->is_write() && !t->signal && t->far().meets(span) && t->lands_on(here)) {
            found(PUSHED_UNWRITTEN, t->site, buffer);
        }
    }
    pushing(buffer, pages);
}

WATCH_HOOK void handing_back(uint32_t buffer, uint32_t pages) {
    const Span span = pages_at(get_read_ptr(buffer), buffer, pages);
    WATCH_EACH(t) {
        if (t->unsent() && t->local.meets(span)) {
            found(POPPED_UNSENT, t->site, buffer);
        }
    }
    popping(buffer, pages);
}

WATCH_HOOK void finish() {
    WATCH_EACH(t) {
        if (t->kind != POSTED_WRITE || !t->left) {
            found(t->kind == READ ? ENDED_UNREAD : ENDED_UNWRITTEN, t->site);
        }
    }
    make_reads();
    if (count) {
        noc_async_full_barrier();  // so that the race ends with this kernel
    }
}

}  // namespace watch
