// The page of L1, one on each core, through which an inspected kernel and the host talk.
//
// The host writes the delays before the launch, and reads the reports after it. report.py has the same layout.

// A hook is called from many places, so it is kept out of line to keep the kernel small.
#define WATCH_HOOK __attribute__((noinline)) inline

extern uint8_t my_logical_x_, my_logical_y_;

namespace watch {

// RACES in report.py has the sentence for each of these, in the same order.
enum Race : uint32_t {
    NONE,
    PUSHED_UNREAD,
    SENT_UNREAD,
    READ_UNWRITTEN,
    PUSHED_UNWRITTEN,
    POPPED_UNSENT,
    OVERWRITTEN_UNSENT,
    ENDED_UNREAD,
    ENDED_UNWRITTEN,
    UNRESERVED,
    SIGNAL_BEFORE_WRITE,
    SIGNAL_BEFORE_READ,
};

constexpr uint32_t NO_SITE = 0;
constexpr uint32_t NO_BUFFER = ~0u;

// What the host wants held up in this launch.
struct Delays {
    uint32_t slow_processors;  // a bit for each processor
    uint32_t slow_cores;       // a bit for each colour of a chessboard
    uint32_t late_processors;  // a bit for each processor whose reads land only at their barrier
    uint32_t late_site;        // only the reads at this site are late; with NO_SITE, all are
};

// What one processor saw and did.
struct Report {
    // The first race that this processor can tell by itself.
    uint32_t race;
    uint32_t site;
    uint32_t earlier_site;
    uint32_t buffer;

    // These show a race only beside another processor's report, so the host judges them.
    uint32_t pushed;             // a bit for each buffer that it pushed to
    uint32_t unwaited;           // a bit for each buffer whose pages it used without a wait
    uint32_t announced;          // a bit for each tensor that it was still writing when it signalled a semaphore
    uint32_t read_after_signal;  // a bit for each tensor that it read after it had waited for a semaphore
    uint32_t announced_site;     // of that signal

    // Its counted work.
    uint32_t dram_bytes;
    uint32_t noc_bytes;
    uint32_t tile_products;
    uint32_t tile_passes;

    uint32_t unwaited_site[32];  // by buffer, where it first used pages without a wait
};

struct Page {
    Delays delays;
    Report reports[4];  // reader, writer, unpacker, packer
};

// The page's address is a common run-time argument, after the program's own.
inline volatile Page& page() { return *reinterpret_cast<volatile Page*>(crta_l1_base[WATCH_ARGUMENT]); }
inline volatile Report& report() { return page().reports[WATCH_PROCESSOR]; }

inline bool has_bit(uint32_t mask, uint32_t index) { return (mask >> index) & 1; }

// The line of the kernel whose call is running. The host marks each call that matters as `watch::At{site}, call(...)`,
// so the temporary lives exactly as long as the call.
inline uint32_t current_site;
struct At {
    At(uint32_t site) { current_site = site; }
    ~At() { current_site = NO_SITE; }
};

// Reports a race between the current call and an earlier one, unless this processor has already reported a race.
WATCH_HOOK void report_race(Race race, uint32_t earlier_site, uint32_t buffer = NO_BUFFER) {
    volatile Report& mine = report();
    if (mine.race != NONE) {
        return;
    }
    mine.race = race;
    mine.site = current_site;
    mine.earlier_site = earlier_site;
    mine.buffer = buffer;
}

// Spins for a while, the first few times that it is called, if the host wants this processor to be slow.
// A delay can hide a race as well as show one, so the host slows each processor in a launch of its own.
WATCH_HOOK void dawdle() {
    constexpr uint32_t MAX_PAUSES = 6;
    constexpr uint32_t SPINS = 2000;  // longer than a DRAM read and its bookkeeping
    static uint32_t pauses;

    const volatile Delays& delays = page().delays;
    const uint32_t colour = (my_logical_x_ + my_logical_y_) % 2;
    const bool is_slow = has_bit(delays.slow_processors, WATCH_PROCESSOR) && has_bit(delays.slow_cores, colour);
    if (!is_slow || pauses >= MAX_PAUSES) {
        return;
    }
    ++pauses;
    for (uint32_t spin = 0; spin < SPINS; ++spin) {
        asm volatile("nop");
    }
}

}  // namespace watch
