// Fills a range of L1 with one word. It stores a few itself, and then lets the NoC double the filled part.

#include "api/dataflow/dataflow_api.h"
#include "stores.h"

constexpr uint32_t SEED_WORDS = 16;

void kernel_main() {
    const uint32_t start = get_common_arg_val<uint32_t>(0);
    const uint32_t bytes = get_common_arg_val<uint32_t>(1);
    const uint32_t word = get_common_arg_val<uint32_t>(2);

    auto* words = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(start);
    for (uint32_t index = 0; index < SEED_WORDS; ++index) {
        words[index] = word;
    }
    await_store(&words[SEED_WORDS - 1]);
    for (uint32_t filled = SEED_WORDS * sizeof(uint32_t); filled < bytes; filled *= 2) {
        const uint32_t left = bytes - filled;
        noc_async_write(start, get_noc_addr(start + filled), left < filled ? left : filled);
        noc_async_write_barrier();
    }
}
