// One processor's log of events, and the settings that the host gives it. events.py and settings.py have the same layouts.

#pragma once

#include "sites.h"

// A hook is called from many places, so it is kept out of line to keep the kernel small.
#define WATCH_HOOK __attribute__((noinline)) inline

extern uint32_t tt_l1_ptr* crta_l1_base;  // the common run-time arguments
extern uint8_t my_logical_x_, my_logical_y_;

namespace watch {

// The processor's index among the core's five, as in PROCESSORS, and among those that run the same kernel.
#if defined(COMPILE_FOR_NCRISC)
constexpr uint32_t OWN_INDEX = 0, OWN_LOG = 0;
#elif defined(COMPILE_FOR_BRISC)
constexpr uint32_t OWN_INDEX = 1, OWN_LOG = 0;
#else
constexpr uint32_t OWN_INDEX = 2 + COMPILE_FOR_TRISC, OWN_LOG = COMPILE_FOR_TRISC;
#endif

enum Kind : uint8_t {
    SUMMARY,
    REQUEST,
    BARRIER,
    SOURCE_CHANGED,
    RESERVE,
    PUSH,
    WAIT,
    POP,
    UNPACK_TILES,
    PACK_TILES,
    PASSED_WAIT,
    SEMAPHORE_WAIT,
    SEMAPHORE_WAIT_MIN,
    SEMAPHORE_SET,
    SEMAPHORE_ADD,
    UNSEEN,
    TAKE_REGISTERS,
    HAND_OVER_REGISTERS,
    LOOK,
    TILES,
    VECTOR,
    END,
};

struct Event {
    Kind kind;
    uint8_t unit;          // the NoC or the circular buffer
    uint16_t transaction;  // the id of a request, or the one that a barrier waits for
    uint32_t site;
    uint32_t words[6];  // their meaning depends on the kind
    uint32_t cycles;    // of the kernel's own instructions since the event before
    uint32_t began;     // by the core's clock
    uint32_t ended;
};

// The log lies in chunks of L1, each twice as long as the one before, so that the host reads little more than is used.
constexpr uint32_t CHUNKS = 7;
constexpr uint32_t EVENTS_IN_FIRST_CHUNK = 64;

struct Settings {
    uint32_t first_event;      // earlier ones are counted and not kept
    uint32_t checks_sources;   // whether the source of each write is watched for changes
    uint32_t passes_waits;     // whether a wait on a semaphore ends at once, since only some of the cores run
    uint32_t slow_processors;  // a bit for each processor
    uint32_t slow_cores;       // a bit for each colour of a chessboard
    uint32_t late_processors;  // a bit for each processor whose reads land only at their barrier
    uint32_t late_site;        // only the reads at this site are late; with NO_SITE, all are
    Event* chunks[][CHUNKS];   // for each processor that runs this kernel; null where there is none
};

// The settings follow the kernel's own common run-time arguments.
inline const Settings& settings() { return *reinterpret_cast<const Settings*>(crta_l1_base + WATCH_FIRST_ARGUMENT); }

inline bool has_bit(uint32_t mask, uint32_t index) { return (mask >> index) & 1; }

inline uint32_t event_count;  // of all its events, kept or not
inline Event* next_slot;
inline uint32_t slots_left;  // in the open chunk
inline uint32_t chunks_opened;
inline uint32_t start_of_kernel;  // by the core's clock
inline Event* last_event;  // null if it was not kept

inline Event* chunk(uint32_t index) { return index < CHUNKS ? settings().chunks[OWN_LOG][index] : nullptr; }

inline uint32_t clock() { return *reinterpret_cast<volatile uint32_t*>(RISCV_DEBUG_REG_WALL_CLOCK_L); }

// Keeps an event, unless the log is full.
WATCH_HOOK void keep(const Event& event) {
    NOT_COUNTED;
    if (slots_left == 0) {
        next_slot = chunk(chunks_opened);
        if (!next_slot) {
            return;
        }
        slots_left = EVENTS_IN_FIRST_CHUNK << chunks_opened++;
    }
    last_event = next_slot++;
    *last_event = event;
    --slots_left;
}

// Records an event that ends now. Unless it says when it began, it takes no time.
WATCH_HOOK void record(const Event& event) {
    NOT_COUNTED;
    last_event = nullptr;
    if (event_count++ >= settings().first_event) {
        keep(event);
    }
    if (last_event) {
        const uint32_t now = clock();
        last_event->cycles = own_cycles;
        last_event->began = event.began ? event.began : now;
        last_event->ended = now;
    }
    own_cycles = 0;
}

inline Event since(uint32_t began, Event event) {
    event.began = began;
    return event;
}

// The log's first slot is for its summary.
inline void open_log() {
    enter(NO_SITE);
    keep({});
    start_of_kernel = clock();
    own_cycles = 0;
    clear_count();
}

inline void close_log(uint32_t first_semaphore) {
    record({END});
    if (chunk(0)) {
        *chunk(0) = {SUMMARY, 0, 0, NO_SITE, {event_count, first_semaphore, start_of_kernel}};
    }
}

// Marks a statement of which only the first of its kind is recorded.
template <Kind kind>
struct AtFirst : At {
    AtFirst(uint32_t site) : At(site) {
        Pause pause;
        static bool is_recorded;
        if (!is_recorded) {
            is_recorded = true;
            record({kind, 0, 0, site});
        }
    }
};

using AtUnseen = AtFirst<UNSEEN>;  // it synchronises by a way that no hook sees, such as a loop that polls a word
using AtLook = AtFirst<LOOK>;      // it looks at a word that another processor may change

// Spins for a while, the first few times that it is called, if the host wants this processor to be slow.
WATCH_HOOK void dawdle() {
    constexpr uint32_t MAX_PAUSES = 6;
    constexpr uint32_t SPINS = 2000;  // longer than a DRAM read and its bookkeeping
    static uint32_t pauses;

    const uint32_t colour = (my_logical_x_ + my_logical_y_) % 2;
    const bool is_slow = has_bit(settings().slow_processors, OWN_INDEX) && has_bit(settings().slow_cores, colour);
    if (!is_slow || pauses >= MAX_PAUSES) {
        return;
    }
    ++pauses;
    for (uint32_t spin = 0; spin < SPINS; ++spin) {
        asm volatile("nop");
    }
}

}  // namespace watch
