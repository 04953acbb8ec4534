// Reads the cycles that cycles.s counts, and keeps those of our own hooks out of them.

#pragma once

#include <stdint.h>

// builds.py defines WATCH_CYCLES as the text of cycles.s. It is empty in a build that does not count.
asm(WATCH_CYCLES);

// The first statement of a function that runs only in a pause. That makes it shorter and quicker, and nothing else.
#define NOT_COUNTED asm volatile(".set .L_is_in_a_hook, 1" ::: "memory")

namespace watch {

constexpr uint32_t RAN_VECTOR_CODE = 1;  // the lowest bit of the count

// The linker may compile a large kernel in parts, and then only the first part gets the line above.
inline __attribute__((always_inline)) void count_in_this_part_too() { asm volatile inline(WATCH_CYCLES); }

inline __attribute__((always_inline)) uint32_t read_count() {
    uint32_t count;
    asm volatile(".insn i OP_IMM, 0, %0, tp, 0" : "=r"(count) : : "memory");
    return count;
}

inline __attribute__((always_inline)) void clear_count() { asm volatile(".insn i OP_IMM, 0, tp, zero, 0" ::: "memory"); }

inline uint32_t own_cycles;  // of the kernel's own instructions since the last event

// Takes in what has been counted since the last pause. `next_site` is that of a mark which is about to be entered.
inline void settle(uint32_t count, uint32_t next_site);

// What runs while one of these lives is not counted, as the call is in `Pause(), call();`. They must not be nested.
struct Pause {
    __attribute__((always_inline)) Pause(uint32_t next_site = 0) { settle(read_count(), next_site); }
    __attribute__((always_inline)) ~Pause() { clear_count(); }
};

}  // namespace watch
