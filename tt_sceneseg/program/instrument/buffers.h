// What one processor may rely on in each circular buffer, by its own calls alone and whatever the others' speed.

#include "report.h"

namespace watch {

inline uint16_t taken[WATCH_BUFFERS];  // pages that may still be full; none at the start, so a first lap needs no reserve
inline uint16_t ready[WATCH_BUFFERS];  // pages that are known to have been pushed

inline uint32_t capacity(uint32_t buffer) { return WATCH_PAGES[buffer]; }
inline uint32_t room(uint32_t buffer) { return capacity(buffer) - taken[buffer]; }

WATCH_HOOK void reserved(uint32_t buffer, uint32_t pages) {
    if (pages > room(buffer)) {
        taken[buffer] = capacity(buffer) - pages;
    }
}

WATCH_HOOK void waited(uint32_t buffer, uint32_t pages) {
    if (pages > ready[buffer]) {
        ready[buffer] = pages;
    }
    dawdle();
}

WATCH_HOOK void filling(uint32_t buffer, uint32_t pages) {
    if (pages > room(buffer)) {
        found(UNRESERVED, 0, buffer);
    }
}

// This is a race only if another processor pushes to the buffer, which the host knows.
WATCH_HOOK void using_pages(uint32_t buffer, uint32_t pages) {
    volatile Report& mine = report();
    if (pages > ready[buffer] && !(mine.unwaited >> buffer & 1)) {
        mine.unwaited = mine.unwaited | 1u << buffer;
        mine.unwaited_site[buffer] = site;
    }
}

WATCH_HOOK void pushing(uint32_t buffer, uint32_t pages) {
    filling(buffer, pages);
    taken[buffer] = pages > room(buffer) ? capacity(buffer) : taken[buffer] + pages;
    ready[buffer] = pages + ready[buffer] > capacity(buffer) ? capacity(buffer) : pages + ready[buffer];
    report().pushed = report().pushed | 1u << buffer;
    dawdle();
}

WATCH_HOOK void popping(uint32_t buffer, uint32_t pages) {
    using_pages(buffer, pages);
    ready[buffer] -= pages < ready[buffer] ? pages : ready[buffer];
    taken[buffer] -= pages < taken[buffer] ? pages : taken[buffer];
}

}  // namespace watch
