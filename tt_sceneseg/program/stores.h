// A processor's store to L1 can land after a later store to a register, such as the one that starts a transfer or pushes
// a buffer. A fence does not help. See "Instructing the NoC" in Tenstorrent's ISA documentation, MemoryOrdering.md.

#pragma once

// Returns once the store to this place has landed, and with it all earlier stores to L1.
template <typename Value>
FORCE_INLINE void await_store(const volatile tt_l1_ptr Value* last_stored) {
    const uint32_t read_back = *last_stored;
    asm volatile("addi x0, %0, 0" : : "r"(read_back) : "memory");  // nothing goes on until the value has come
}
