// Records what the unpacker and the packer do. Their tiles are many, so those between two calls on buffers are
// gathered into one event for each buffer.

#pragma once

#include "pages.h"

namespace watch {

constexpr uint32_t MAX_GATHERED = 4;  // buffers

inline Event gathered[MAX_GATHERED];
inline uint32_t gathered_count;

WATCH_HOOK void record_gathered() {
    for (uint32_t index = 0; index < gathered_count; ++index) {
        record(gathered[index]);
    }
    gathered_count = 0;
}

// So many tiles are about to be unpacked or packed, from page `first` on. `passes` and `products` are the work.
WATCH_HOOK void note_tiles(
    Kind kind, uint32_t buffer, uint32_t first, uint32_t tiles, uint32_t passes = 0, uint32_t products = 0) {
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

    auto& [start, end, pages, all_passes, all_products, unused] = event->words;
    const auto& [latest_start, latest_end, latest_pages, no_passes, no_products, none] = latest.words;
    start = latest_start < start ? latest_start : start;
    end = latest_end > end ? latest_end : end;
    if (latest_pages > pages) {  // the call that reaches furthest is the one to be named
        pages = latest_pages;
        event->site = latest.site;
    }
    all_passes += passes;
    all_products += products;
}

WATCH_HOOK void note_pages(Kind kind, uint32_t buffer, uint32_t pages) {
    record_gathered();
    record(on_pages(kind, buffer, pages));
    if (kind == WAIT || kind == PUSH) {
        dawdle();
    }
}

WATCH_HOOK void note(Kind kind) {
    record_gathered();
    record({kind, 0, 0, current_site});
}

inline void start() { open_log(); }

inline void finish() {
    record_gathered();
    close_log(0);
}

}  // namespace watch
