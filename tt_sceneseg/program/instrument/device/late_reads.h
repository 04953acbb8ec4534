// Makes reads as late as a card's NoC may leave them: a read's target is wiped, and its data lands only at the barrier.
// That shows a kernel which uses the data through a pointer too early, where no call would.

#pragma once

#include "log.h"

namespace watch {

constexpr uint32_t MAX_HELD = 16;  // further reads before the barrier are not late
constexpr uint32_t ANY_TRANSACTION = ~0u;

// A read that the kernel has set up in a command buffer, and that has not been sent.
struct HeldRead {
    NocCmdBufState registers;
    uint8_t noc;
    uint8_t command_buffer;
};

inline HeldRead held_reads[MAX_HELD];
inline uint32_t held_count;

inline uint32_t transaction_of(const NocCmdBufState& registers) {
    return registers.packet_tag / NOC_PACKET_TAG_TRANSACTION_ID(1) % (NOC_MAX_TRANSACTION_ID + 1);
}

inline void send(uint32_t noc, uint32_t command_buffer) {
    write_noc_register(noc, command_buffer, NOC_CMD_CTRL, NOC_CTRL_SEND_REQ);
}

inline bool is_read_late() {
    // Where two processors use one NoC, a held read would also hold up the barriers of the other.
    if (noc_mode == DM_DYNAMIC_NOC || !has_bit(settings().late_processors, OWN_INDEX)) {
        return false;
    }
    const bool is_chosen = settings().late_site == NO_SITE || settings().late_site == current_site;
    return is_chosen && held_count < MAX_HELD;
}

// Holds a read back, and wipes its target. Zeros are used because a kernel may take the data for an index or a count.
WATCH_HOOK void hold(uint32_t noc, uint32_t command_buffer, const NocCmdBufState& registers) {
    NOT_COUNTED;
    held_reads[held_count++] = {registers, uint8_t(noc), uint8_t(command_buffer)};

    const uint32_t target = registers.ret_addr_lo;
    const bool is_onto_itself = target == registers.targ_addr_lo;
    if (is_onto_itself) {
        return;
    }
    auto* word = reinterpret_cast<volatile tt_l1_ptr uint32_t*>((target + 3) & ~3u);
    auto* end = reinterpret_cast<volatile tt_l1_ptr uint32_t*>((target + registers.at_len_be) & ~3u);
#pragma GCC unroll 8
    while (word < end) {
        *word++ = 0;
    }
}

// Sends the held reads of one NoC. The kernel may rely on what it has left in their command buffer, so that is kept.
WATCH_HOOK void release_reads(uint32_t noc, uint32_t transaction = ANY_TRANSACTION) {
    NOT_COUNTED;
    uint32_t still_held = 0;
    for (uint32_t index = 0; index < held_count; ++index) {
        const HeldRead read = held_reads[index];
        const bool is_wanted = transaction == ANY_TRANSACTION || transaction == transaction_of(read.registers);
        if (read.noc != noc || !is_wanted) {
            held_reads[still_held++] = read;
            continue;
        }
        NocCmdBufState kernels_own;
        noc_cmd_buf_save_state(noc, read.command_buffer, &kernels_own);
        noc_cmd_buf_restore_state(noc, read.command_buffer, &read.registers);
        send(noc, read.command_buffer);
        noc_cmd_buf_restore_state(noc, read.command_buffer, &kernels_own);
    }
    held_count = still_held;
}

}  // namespace watch
