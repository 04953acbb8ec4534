// One processor's books of the circular buffers: which pages it may rely on.
//
// They follow that processor's own calls alone, so they hold whatever the speed of the others.

#include "report.h"

namespace watch {

// By buffer, the pages that may still be full. There are none at the start, so a first lap needs no reserve.
inline uint16_t taken[WATCH_BUFFERS];
// By buffer, the pages that are known to have been pushed.
inline uint16_t ready[WATCH_BUFFERS];

inline uint32_t capacity(uint32_t buffer) { return WATCH_PAGES[buffer]; }
inline uint32_t room(uint32_t buffer) { return capacity(buffer) - taken[buffer]; }
inline uint32_t at_most(uint32_t value, uint32_t limit) { return value < limit ? value : limit; }

// A reserve has returned, so at least this many pages are free.
WATCH_HOOK void reserved(uint32_t buffer, uint32_t pages) {
    if (pages > room(buffer)) {
        taken[buffer] = capacity(buffer) - pages;
    }
}

// A wait has returned, so at least this many pages have been pushed.
WATCH_HOOK void waited(uint32_t buffer, uint32_t pages) {
    if (pages > ready[buffer]) {
        ready[buffer] = pages;
    }
    dawdle();
}

// The processor is about to write into this many pages at the back. They must be known to be free.
WATCH_HOOK void filling(uint32_t buffer, uint32_t pages) {
    if (pages > room(buffer)) {
        report_race(UNRESERVED, NO_SITE, buffer);
    }
}

// The processor is about to use this many pages at the front. If it has not waited for them, the report says so.
// That is a race only if another processor pushes to the buffer, which the host knows.
WATCH_HOOK void using_pages(uint32_t buffer, uint32_t pages) {
    volatile Report& mine = report();
    if (pages <= ready[buffer] || has_bit(mine.unwaited, buffer)) {
        return;
    }
    mine.unwaited = mine.unwaited | (1u << buffer);
    mine.unwaited_site[buffer] = current_site;
}

// The processor is about to push this many pages.
WATCH_HOOK void pushing(uint32_t buffer, uint32_t pages) {
    filling(buffer, pages);
    taken[buffer] += at_most(pages, room(buffer));
    ready[buffer] = at_most(ready[buffer] + pages, capacity(buffer));
    report().pushed = report().pushed | (1u << buffer);
    dawdle();
}

// The processor is about to pop this many pages.
WATCH_HOOK void popping(uint32_t buffer, uint32_t pages) {
    using_pages(buffer, pages);
    ready[buffer] -= at_most(pages, ready[buffer]);
    taken[buffer] -= at_most(pages, taken[buffer]);
}

}  // namespace watch
