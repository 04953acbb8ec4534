// What an inspected kernel shares with the host: one page of L1 on each core. inspection.py has the same layout.

#define WATCH_HOOK __attribute__((noinline)) inline

extern uint8_t my_logical_x_, my_logical_y_;

namespace watch {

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

struct Turn {
    uint32_t slow_processors;  // a bit for each
    uint32_t slow_cores;       // a bit for each colour of a chessboard
    uint32_t late_processors;  // whose reads land only at their barrier
    uint32_t late_site;        // only the reads there, or 0 for all
};

struct Report {
    uint32_t race, site, earlier_site, buffer;  // the first that this processor can tell by itself
    // The host holds these against the other processors'. Each is a bit for each buffer or tensor.
    uint32_t pushed, unwaited, announced, read_after_signal, announced_site;
    uint32_t dram_bytes, noc_bytes, tile_products, tile_passes;
    uint32_t unwaited_site[32];
};

struct Page {
    Turn turn;
    Report reports[4];  // reader, writer, unpacker, packer
};

inline volatile Page& page() { return *reinterpret_cast<volatile Page*>(crta_l1_base[WATCH_ARGUMENT]); }
inline volatile Report& report() { return page().reports[WATCH_PROCESSOR]; }

// The host marks each call that matters, as `watch::At{site}, call(...)`.
inline uint32_t site;
struct At {
    At(uint32_t marked) { site = marked; }
    ~At() { site = 0; }
};

WATCH_HOOK void found(Race race, uint32_t earlier_site, uint32_t buffer = ~0u) {
    volatile Report& mine = report();
    if (mine.race == NONE) {
        mine.race = race;
        mine.site = site;
        mine.earlier_site = earlier_site;
        mine.buffer = buffer;
    }
}

// A delay can hide a race as well as show one, so the host lets each processor take a turn at being slow.
WATCH_HOOK void dawdle() {
    constexpr uint32_t DELAYS = 6, SPINS = 2000;  // each is longer than a DRAM read and its bookkeeping
    static uint32_t delays;
    const volatile Turn& turn = page().turn;
    if ((turn.slow_processors >> WATCH_PROCESSOR & turn.slow_cores >> (my_logical_x_ + my_logical_y_) % 2 & 1) && delays++ < DELAYS) {
        for (uint32_t spin = 0; spin < SPINS; ++spin) {
            asm volatile("nop");
        }
    }
}

}  // namespace watch
