// Records which pages the unpacker and the packer touch. Their tiles are many, so those between two calls on buffers are
// gathered into one event for each buffer.

#pragma once

#include "pages.h"
#include "work.h"

namespace watch {

constexpr uint32_t MAX_GATHERED = 4;  // buffers

inline Event gathered[MAX_GATHERED];
inline uint32_t gathered_count;

WATCH_HOOK void record_gathered() {
    NOT_COUNTED;
    close_work();
    for (uint32_t index = 0; index < gathered_count; ++index) {
        record(gathered[index]);
    }
    gathered_count = 0;
}

// So many tiles are about to be unpacked or packed, from page `first` on.
WATCH_HOOK void note_tiles(Kind kind, uint32_t buffer, uint32_t first, uint32_t tiles) {
    NOT_COUNTED;
    const Event latest = on_pages(kind, buffer, tiles, first);
    Event* event = gathered;
    while (event < gathered + gathered_count && event->unit != buffer) {
        ++event;
    }
    if (event == gathered + MAX_GATHERED) {
        record_gathered();
        event = gathered;
    }
    if (event == gathered + gathered_count) {
        *event = latest;
        ++gathered_count;
    }

    uint32_t &start = event->words[0], &end = event->words[1], &pages = event->words[2];
    const uint32_t latest_start = latest.words[0], latest_end = latest.words[1], latest_pages = latest.words[2];
    start = latest_start < start ? latest_start : start;
    end = latest_end > end ? latest_end : end;
    if (latest_pages > pages) {  // the call that reaches furthest is the one to be named
        pages = latest_pages;
        event->site = latest.site;
    }
}

WATCH_HOOK void note_pages(Kind kind, uint32_t buffer, uint32_t pages, uint32_t began = 0) {
    NOT_COUNTED;
    record_gathered();
    record(since(began, on_pages(kind, buffer, pages)));
    if (kind == WAIT || kind == PUSH) {
        dawdle();
    }
}

WATCH_HOOK void note(Kind kind) {
    NOT_COUNTED;
    record_gathered();
    record({kind, 0, 0, current_site});
}

inline void start() { open_log(); }

inline void finish() {
    Pause pause;
    record_gathered();
    close_log(0);
}

}  // namespace watch
