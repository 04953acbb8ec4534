// Notices when the source of a write changes before the write is known to have left.
// A kernel may change it through a pointer, where no call would show that. So each source gets a checksum.

#pragma once

#include "log.h"

namespace watch {

constexpr uint32_t MAX_SOURCES = 32;  // further writes before the flush are not watched

struct Source {
    uint32_t start;
    uint32_t bytes;
    uint32_t checksum;
    uint32_t event;  // the index of the write's event
};

inline Source sources[MAX_SOURCES];
inline uint32_t source_count;

// A sum of the aligned words that lie wholly in these bytes.
WATCH_HOOK uint32_t checksum(uint32_t start, uint32_t bytes) {
    NOT_COUNTED;
    invalidate_l1_cache();
    auto* word = reinterpret_cast<volatile tt_l1_ptr uint32_t*>((start + 3) & ~3u);
    auto* end = reinterpret_cast<volatile tt_l1_ptr uint32_t*>((start + bytes) & ~3u);
    uint32_t sum = 0;
#pragma GCC unroll 8
    while (word < end) {
        sum = sum * 33 + *word++;
    }
    return sum;
}

// Starts to watch the source of the write that is recorded next. Returns its checksum.
inline uint32_t watch_source(uint32_t start, uint32_t bytes) {
    if (!settings().checks_sources) {
        return 0;
    }
    const uint32_t sum = checksum(start, bytes);
    if (source_count < MAX_SOURCES) {
        sources[source_count++] = {start, bytes, sum, event_count};
    }
    return sum;
}

// Records each source that has changed, and stops watching them all. It is called before any wait after which a write
// may be known to have left.
WATCH_HOOK void check_sources() {
    NOT_COUNTED;
    for (uint32_t index = 0; index < source_count; ++index) {
        const Source& source = sources[index];
        if (checksum(source.start, source.bytes) != source.checksum) {
            record({SOURCE_CHANGED, 0, 0, current_site, {source.event}});
        }
    }
    source_count = 0;
}

}  // namespace watch
