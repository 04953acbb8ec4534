// One data-movement processor's books of its transfers in flight, and the rules that each call must keep.
//
// Transfers are taken to be as late as a card's NoC may leave them. A read fills its target with NaN, and lands only at
// its barrier. A write goes out at once, but counts as unsent until a flush, and as unacknowledged until a barrier.
// A checksum shows whether its source changed while it was unsent.

#include "transfer.h"

namespace watch {

constexpr uint32_t MAX_IN_FLIGHT = 48;
constexpr uint32_t NAN_BITS = ~0u;  // in every float format

// The transfers that no barrier has ended yet, oldest first.
struct InFlight {
    uint32_t count;
    Transfer transfers[MAX_IN_FLIGHT];

    Transfer* begin() { return transfers; }
    Transfer* end() { return transfers + count; }
    Transfer& newest() { return transfers[count - 1]; }

    template <typename Predicate>
    void forget_if(Predicate is_done) {
        Transfer* next_kept = transfers;
        for (const Transfer& transfer : *this) {
            if (!is_done(transfer)) {
                *next_kept++ = transfer;
            }
        }
        count = next_kept - transfers;
    }
};

inline InFlight in_flight;
inline bool has_waited_for_a_signal;

// Really makes the reads that have been held back.
WATCH_HOOK void make_late_reads() {
    for (Transfer& transfer : in_flight) {
        if (transfer.kind == READ && !transfer.left) {
            noc_async_read(transfer.remote, transfer.local.start, transfer.local.bytes, transfer.noc);
            transfer.left = true;
        }
    }
}

inline void count_bytes(const Transfer& transfer) {
    volatile uint32_t& bytes = in_dram(transfer) ? report().dram_bytes : report().noc_bytes;
    bytes = bytes + transfer.local.bytes;
}

// Enters a transfer in the books. Full books lose their third quarter, so the oldest half and the newest stay watched.
WATCH_HOOK void remember(Transfer transfer) {
    if (in_flight.count == MAX_IN_FLIGHT) {
        make_late_reads();
        in_flight.forget_if([](const Transfer& earlier) {
            const uint32_t index = &earlier - in_flight.begin();
            return index / (MAX_IN_FLIGHT / 4) == 2;
        });
    }
    transfer.site = current_site;
    in_flight.transfers[in_flight.count++] = transfer;
    count_bytes(transfer);
}

// Whether the host wants the read at the current site to land only at its barrier.
inline bool is_read_late() {
    const volatile Delays& delays = page().delays;
    if (!has_bit(delays.late_processors, WATCH_PROCESSOR)) {
        return false;
    }
    const uint32_t late_site = delays.late_site;
    return late_site == NO_SITE || late_site == current_site;
}

// Stands in for a read. It must not land on the source of an unsent write, nor fetch what a write is still delivering.
WATCH_HOOK void read(uint64_t from, uint32_t to, uint32_t bytes, uint8_t noc) {
    const Transfer incoming{.remote = from, .local = {to, bytes}, .kind = READ, .noc = noc};
    if (WATCH_ONLY_COUNTS) {
        count_bytes(incoming);
        noc_async_read(from, to, bytes, noc);
        return;
    }

    for (const Transfer& earlier : in_flight) {
        if (earlier.is_unsent_write() && earlier.local.overlaps(incoming.local)) {
            report_race(OVERWRITTEN_UNSENT, earlier.site);
            continue;
        }
        const bool awaits_acknowledgement = earlier.kind == WRITE && !earlier.signal;
        if (awaits_acknowledgement && earlier.remote_span().overlaps(incoming.remote_span()) &&
            earlier.has_a_core_in_common_with(incoming)) {
            report_race(READ_UNWRITTEN, earlier.site);
        }
    }
    const Reach target = reach_of(incoming.local);
    if (target.pages_from_back) {
        filling(target.buffer, target.pages_from_back);
    }
    if (has_waited_for_a_signal) {
        report().read_after_signal = report().read_after_signal | tensor_bit(incoming);
    }
    remember(incoming);

    if (!is_read_late()) {
        noc_async_read(from, to, bytes, noc);
        in_flight.newest().left = true;
        return;
    }
#pragma GCC unroll 8
    for (volatile uint32_t& word : incoming.local) {
        word = NAN_BITS;
    }
}

// A semaphore is about to be signalled. It must not overtake a transfer to or from the core that it goes to.
// It stays behind a write only on the same path, and only once that write has left its own command buffer.
WATCH_HOOK void signalling(const Transfer& signal) {
    for (Transfer& earlier : in_flight) {
        if (earlier.kind == READ && earlier.has_a_core_in_common_with(signal)) {
            report_race(SIGNAL_BEFORE_READ, earlier.site);
        }
        if (!earlier.is_data_write() || earlier.followed) {
            continue;
        }
        if (earlier.has_a_core_in_common_with(signal)) {
            earlier.followed = earlier.left && earlier.has_same_path_as(signal);
            if (!earlier.followed) {
                report_race(SIGNAL_BEFORE_WRITE, earlier.site);
            }
            continue;
        }
        // The write goes elsewhere. That is a race if another processor then reads the tensor, which the host knows.
        const uint32_t written_tensor = tensor_bit(earlier);
        if (written_tensor) {
            report().announced = report().announced | written_tensor;
            report().announced_site = current_site;
        }
    }
}

// A write or a semaphore is about to go out. Its source must have landed, and its pages must have been waited for.
WATCH_HOOK void sending(Transfer outgoing) {
    if (WATCH_ONLY_COUNTS) {
        count_bytes(outgoing);
        return;
    }

    for (const Transfer& earlier : in_flight) {
        if (earlier.kind == READ && earlier.local.overlaps(outgoing.local)) {
            report_race(SENT_UNREAD, earlier.site);
        }
    }
    const Reach source = reach_of(outgoing.local);
    if (source.pages_from_front) {
        using_pages(source.buffer, source.pages_from_front);
    }
    if (outgoing.signal) {
        signalling(outgoing);
    } else {
        dawdle();
    }
    outgoing.checksum = checksum(outgoing.local);
    remember(outgoing);
}

// Reports a race if the source of an unsent write has changed since the call that started it.
WATCH_HOOK void check_source(const Transfer& transfer) {
    if (transfer.is_unsent_write() && checksum(transfer.local) != transfer.checksum) {
        report_race(OVERWRITTEN_UNSENT, transfer.site);
    }
}

// A flush is about to run. After it, the transfers of this kind have left this core.
WATCH_HOOK void flushing(Kind kind, uint8_t noc) {
    for (Transfer& transfer : in_flight) {
        if (transfer.kind == kind && transfer.noc == noc) {
            check_source(transfer);
            transfer.left = true;
        }
    }
}

// A barrier is about to run. After it, the transfers of this kind are complete.
WATCH_HOOK void barrier(Kind kind, uint8_t noc) {
    if (kind == READ) {
        dawdle();
        make_late_reads();
    }
    flushing(kind, noc);
    in_flight.forget_if([=](const Transfer& transfer) { return transfer.kind == kind && transfer.noc == noc; });
}

// The processor is about to wait for a semaphore. An answer shows that its own semaphores have left, and that the
// writes which they followed have landed. From here on those lack only their barrier, just as a semaphore does.
WATCH_HOOK void awaiting_signal() {
    has_waited_for_a_signal = true;
    for (Transfer& transfer : in_flight) {
        if (transfer.signal || transfer.followed) {
            check_source(transfer);
            transfer.left = true;
            transfer.signal = true;
        }
    }
}

// Pages are about to be pushed. No read or write may still be on its way into them.
WATCH_HOOK void before_push(uint32_t buffer, uint32_t pages) {
    const Span pushed = pages_at(get_write_ptr(buffer), buffer, pages);
    const Transfer this_core{.remote = get_noc_addr(0)};
    for (const Transfer& earlier : in_flight) {
        if (earlier.kind == READ && earlier.local.overlaps(pushed)) {
            report_race(PUSHED_UNREAD, earlier.site, buffer);
        } else if (earlier.is_data_write() && earlier.remote_span().overlaps(pushed) && earlier.lands_on(this_core)) {
            report_race(PUSHED_UNWRITTEN, earlier.site, buffer);
        }
    }
    pushing(buffer, pages);
}

// Pages are about to be popped. Every write from them must have left.
WATCH_HOOK void before_pop(uint32_t buffer, uint32_t pages) {
    const Span popped = pages_at(get_read_ptr(buffer), buffer, pages);
    for (const Transfer& earlier : in_flight) {
        if (earlier.is_unsent_write() && earlier.local.overlaps(popped)) {
            report_race(POPPED_UNSENT, earlier.site, buffer);
        }
    }
    popping(buffer, pages);
}

// The kernel has ended. Nothing may be in flight but posted writes that were flushed, since those have no barrier.
WATCH_HOOK void finish() {
    for (const Transfer& transfer : in_flight) {
        const bool is_flushed_posted_write = transfer.kind == POSTED_WRITE && transfer.left;
        if (!is_flushed_posted_write) {
            report_race(transfer.kind == READ ? ENDED_UNREAD : ENDED_UNWRITTEN, transfer.site);
        }
    }
    make_late_reads();
    if (in_flight.count) {
        noc_async_full_barrier();  // so that the race ends with this kernel
    }
}

}  // namespace watch
