// Records the work of a compute kernel's processor: its tiles, and its vector code.
// Calls that follow one another on one line are gathered into one event.

#pragma once

#include "log.h"

namespace watch {

// What is done to a tile. `Operation` in events.py has the same order.
enum Operation : uint8_t {
    UNPACK_TILE,
    UNPACK_TO_DEST,
    COPY_TILE,
    ADD_TILES,
    MULTIPLY_TILES,
    MATRIX_PRODUCT,
    REDUCE_COLUMNS,
    REDUCE_ROWS,
    TRANSPOSE_TILE,
    PACK_TILE,
    PACK_AND_ADD,
};

inline Event open_work;
inline bool has_open_work;

WATCH_HOOK void close_work() {
    NOT_COUNTED;
    if (has_open_work) {
        has_open_work = false;
        record(open_work);
    }
}

// Adds the words of an event to the open one, or else opens it.
WATCH_HOOK void gather(const Event& work) {
    NOT_COUNTED;
    const bool is_alike = work.kind == open_work.kind && work.unit == open_work.unit && work.site == open_work.site;
    if (has_open_work && is_alike) {
        for (uint32_t index = 0; index < 3; ++index) {
            open_work.words[index] += work.words[index];
        }
        return;
    }
    close_work();
    open_work = since(clock(), work);
    has_open_work = true;
}

// So many tiles go to the matrix unit, or come from it. The bytes are those of the two operands that are moved for them.
WATCH_HOOK void note_work(Operation operation, uint32_t tiles, uint32_t bytes_a = 0, uint32_t bytes_b = 0) {
    NOT_COUNTED;
    gather({TILES, operation, 0, current_site, {tiles, bytes_a, bytes_b}});
}

// Vector code that no mark covers is put down to the line that follows it.
WATCH_HOOK void note_vector_code(uint32_t cycles, uint32_t next_site) {
    const bool is_before_site = current_site == NO_SITE;
    gather({VECTOR, is_before_site, 0, is_before_site ? next_site : current_site, {cycles}});
}

inline void settle(uint32_t count, uint32_t next_site) {
    if (count & RAN_VECTOR_CODE) {
        note_vector_code(count / 2, next_site);
    } else {
        own_cycles += count / 2;
    }
}

}  // namespace watch
