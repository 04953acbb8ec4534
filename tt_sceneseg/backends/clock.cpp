// Stores the core's wall clock in page argument(0) of the tensor `stamps`, as a low and a high word.
// The low word alone would wrap every 3.2 s.

#include "../program/stores.h"

constexpr uint32_t STAMP_BYTES = 64;  // a row of `stamps`

void kernel_main() {
    const uint32_t scratch = get_write_ptr(cb::scratch);
    auto* words = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(scratch);
    words[0] = reg_read(RISCV_DEBUG_REG_WALL_CLOCK_L);  // reading this latches the high word
    words[1] = reg_read(RISCV_DEBUG_REG_WALL_CLOCK_H);
    await_store(&words[1]);
    noc_async_write(scratch, tensor::stamps().get_noc_addr(argument(0)), STAMP_BYTES);
    noc_async_write_barrier();
}
