// Records a processor's requests to the NoC, and its barriers.
//
// Every transfer of any API ends in a store to a command buffer's register, and every barrier or flush polls one of the
// NoC's counters. builds.py has the compiler send those two accesses to the functions at the end of this file. So there
// is no list of the API's calls to keep up.

#pragma once

#include "late_reads.h"
#include "sources.h"

namespace watch {

constexpr uint32_t DRAM_BANK = 1u << 31;  // with a bank's number, it takes the place of a core's coordinates
constexpr uint32_t SIGNAL_BYTES = 16;     // a write this short may be a semaphore's, so its first word is recorded

// What a barrier waits for.
enum Awaited : uint32_t {
    READS_LANDED,
    WRITES_LANDED,
    WRITES_LEFT,
    POSTED_WRITES_LEFT,
    ATOMICS_LANDED,
    TRANSACTION_LANDED,
    TRANSACTION_LEFT,
};

inline bool is_in_kernel;  // the firmware reads the counters too
inline uint32_t last_barrier;
inline uint32_t count_after_last_barrier;

// A bank has other coordinates on each NoC, so it goes by its number.
inline uint32_t core_or_bank(uint32_t noc, uint32_t coordinates) {
    for (uint32_t bank = 0; bank < NUM_DRAM_BANKS; ++bank) {
        if (dram_bank_to_noc_xy[noc][bank] == coordinates) {
            return DRAM_BANK | bank;
        }
    }
    return coordinates;
}

// Describes the request that these registers hold. Its words are the flags, the range of bytes in this core's L1, the
// other core, the address there, and the value that is sent or its checksum.
inline Event event_of(uint32_t noc, const NocCmdBufState& request) {
    Event event{REQUEST, uint8_t(noc), uint16_t(transaction_of(request)), current_site, {request.ctrl}};
    auto& [flags, start, end, remote_core, remote_address, value] = event.words;

    const bool carries_its_value = flags & (NOC_CMD_AT | NOC_CMD_WR_INLINE);
    const bool is_write_from_l1 = !carries_its_value && flags & NOC_CMD_WR;
    remote_core = core_or_bank(noc, is_write_from_l1 ? request.ret_addr_coord : request.targ_addr_coord);
    remote_address = is_write_from_l1 ? request.ret_addr_lo : request.targ_addr_lo;
    if (carries_its_value) {
        value = request.at_data;
        return event;
    }

    const uint32_t bytes = request.at_len_be;
    start = is_write_from_l1 ? request.targ_addr_lo : request.ret_addr_lo;
    end = start + bytes;
    if (is_write_from_l1) {
        const uint32_t sum = watch_source(start, bytes);
        value = bytes > SIGNAL_BYTES ? sum : *reinterpret_cast<volatile tt_l1_ptr uint32_t*>(start & ~3u);
    }
    return event;
}

// Stands in for the store that sends a request.
WATCH_HOOK void requesting(uint32_t noc, uint32_t command_buffer) {
    NOT_COUNTED;
    NocCmdBufState request;
    noc_cmd_buf_save_state(noc, command_buffer, &request);
    const bool is_read = !(request.ctrl & (NOC_CMD_WR | NOC_CMD_AT));
    const bool is_linked = request.ctrl & NOC_CMD_VC_LINKED;
    if (is_linked) {  // a read that went out inside the link would hang the NoC
        release_reads(noc);
    }
    if (request.ctrl & NOC_CMD_WR) {
        dawdle();
    }
    record(event_of(noc, request));
    if (is_read && !is_linked && is_read_late()) {
        hold(noc, command_buffer, request);
    } else {
        send(noc, command_buffer);
    }
}

// A barrier polls its counter many times, and is recorded once.
WATCH_HOOK void awaiting(Awaited awaited, uint32_t noc, uint32_t transaction = 0) {
    NOT_COUNTED;
    const uint32_t barrier = 1 | awaited << 8 | noc << 16 | transaction << 24;
    const bool is_next_poll = barrier == last_barrier && event_count == count_after_last_barrier;
    if (!is_in_kernel) {
        return;
    }
    if (is_next_poll) {
        own_cycles = 0;
        if (last_event) {
            last_event->ended = clock();
        }
        return;
    }
    if (awaited == READS_LANDED) {
        dawdle();
        release_reads(noc);
    } else if (awaited == TRANSACTION_LANDED) {
        release_reads(noc, transaction);
    }
    if (awaited != READS_LANDED && awaited != ATOMICS_LANDED) {
        check_sources();
    }
    record({BARRIER, uint8_t(noc), uint16_t(transaction), current_site, {awaited}});
    last_barrier = barrier;
    count_after_last_barrier = event_count;
}

}  // namespace watch

inline __attribute__((always_inline)) void watched_write_noc_register(
    uint32_t noc, uint32_t command_buffer, uint32_t address, uint32_t value) {
    if (address == NOC_CMD_CTRL) {
        watch::Pause(), watch::requesting(noc, command_buffer);
    } else {
        write_noc_register(noc, command_buffer, address, value);
    }
}

inline __attribute__((always_inline)) uint32_t watched_read_noc_counter(uint32_t noc, uint32_t counter) {
    const uint32_t outstanding_id = counter - NIU_MST_REQS_OUTSTANDING_ID(0);
    const uint32_t outgoing_id = counter - NIU_MST_WRITE_REQS_OUTGOING_ID(0);
    if (counter == NIU_MST_RD_RESP_RECEIVED) {
        watch::Pause(), watch::awaiting(watch::READS_LANDED, noc);
    } else if (counter == NIU_MST_WR_ACK_RECEIVED) {
        watch::Pause(), watch::awaiting(watch::WRITES_LANDED, noc);
    } else if (counter == NIU_MST_NONPOSTED_WR_REQ_SENT) {
        watch::Pause(), watch::awaiting(watch::WRITES_LEFT, noc);
    } else if (counter == NIU_MST_POSTED_WR_REQ_SENT) {
        watch::Pause(), watch::awaiting(watch::POSTED_WRITES_LEFT, noc);
    } else if (counter == NIU_MST_ATOMIC_RESP_RECEIVED) {
        watch::Pause(), watch::awaiting(watch::ATOMICS_LANDED, noc);
    } else if (outstanding_id <= NOC_MAX_TRANSACTION_ID) {
        watch::Pause(), watch::awaiting(watch::TRANSACTION_LANDED, noc, outstanding_id);
    } else if (outgoing_id <= NOC_MAX_TRANSACTION_ID) {
        watch::Pause(), watch::awaiting(watch::TRANSACTION_LEFT, noc, outgoing_id);
    }
    return read_noc_counter(noc, counter);
}
