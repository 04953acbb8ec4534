// Core 0 reads each tile, negates it by hand and sends it to core 1, which writes them all out.
// racy_kernels.py edits these lines by their text.

#include "../../program/stores.h"

constexpr uint32_t SENDER = 0;
constexpr uint32_t RECEIVER = 1;
constexpr uint32_t WORDS = BYTES / sizeof(uint32_t);
constexpr uint32_t BOTH_SIGN_BITS = 0x80008000;  // of the two bfloat16 values in a word

void kernel_main() {
    // Each of these has the same address on both cores.
    const uint32_t scratch = get_write_ptr(cb::in);
    const uint32_t inbox = get_write_ptr(cb::inbox);
    const uint32_t all_sent = get_semaphore(0);

    if (core_index() == SENDER) {
        const uint64_t receiver = get_noc_addr(CORE_X[RECEIVER], CORE_Y[RECEIVER], 0);
        for (uint32_t tile = 0; tile < TILES; ++tile) {
            noc_async_read(tensor::x().get_noc_addr(tile), scratch, BYTES);
            noc_async_read_barrier();
            auto* words = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(scratch);
            for (uint32_t word = 0; word < WORDS; ++word) {
                words[word] ^= BOTH_SIGN_BITS;
            }
            await_store(&words[WORDS - 1]);
            noc_async_write(scratch, receiver + inbox + tile * BYTES, BYTES);
            if (tile + 1 < TILES) {
                noc_async_writes_flushed();  // The next tile is read into the same place.
            }
        }
        noc_async_write_barrier();
        noc_semaphore_inc(receiver + all_sent, 1);
        noc_async_full_barrier();
    } else {
        noc_semaphore_wait(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(all_sent), 1);
        for (uint32_t tile = 0; tile < TILES; ++tile) {
            noc_async_write(inbox + tile * BYTES, tensor::y().get_noc_addr(tile), BYTES);
        }
        noc_async_write_barrier(noc_index);  // The argument keeps edits of the sender's barrier away from this one.
    }
}
