// Goes before an inspected reader or writer, and replaces the API's calls on buffers and semaphores with ones that
// record themselves. ttnn's classes, such as `DataflowBuffer`, are included after this, and so are built on them too.

#include "noc_registers.h"
#include "pages.h"

namespace watch {

using AtWait = At;

inline void settle(uint32_t count, uint32_t) { own_cycles += count / 2; }

inline void start() {
    dawdle();
    is_in_kernel = true;
    open_log();
}

inline void finish() {
    Pause pause;
    check_sources();
    close_log(get_semaphore(0));
    is_in_kernel = false;
    if (held_count) {  // the kernel lacks a barrier, and that race must end with it
        for (uint32_t noc = 0; noc < NUM_NOCS; ++noc) {
            release_reads(noc);
        }
        noc_async_read_barrier();
    }
}

WATCH_HOOK void note_pages(Kind kind, uint32_t buffer, uint32_t pages, uint32_t began = 0) {
    NOT_COUNTED;
    record(since(began, on_pages(kind, buffer, pages)));
    if (kind == WAIT || kind == PUSH) {
        dawdle();
    }
}

WATCH_HOOK void note_semaphore(Kind kind, volatile tt_l1_ptr uint32_t* semaphore, uint32_t value, uint32_t began = 0) {
    record(since(began, {kind, 0, 0, current_site, {uint32_t(reinterpret_cast<uintptr_t>(semaphore)), value}}));
}

// How long a wait spins depends on the other processors, so its instructions are not counted.

WATCH_HOOK void wait_on_buffer(Kind kind, uint32_t buffer, uint32_t pages) {
    NOT_COUNTED;
    const uint32_t began = clock();
    kind == WAIT ? cb_wait_front(buffer, pages) : cb_reserve_back(buffer, pages);
    note_pages(kind, buffer, pages, began);
}

WATCH_HOOK void wait_on_semaphore(Kind kind, volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    check_sources();
    const uint32_t began = clock();
    if (!settings().passes_waits) {
        kind == SEMAPHORE_WAIT ? noc_semaphore_wait(semaphore, value) : noc_semaphore_wait_min(semaphore, value);
    }
    note_semaphore(kind, semaphore, value, began);
}

// A poll that succeeds is as good as a wait. One that fails is part of the waiting, as are the instructions before it.
inline bool polled(Kind kind, uint32_t buffer, uint32_t pages, bool has_succeeded) {
    Pause pause;
    if (has_succeeded) {
        note_pages(kind, buffer, pages);
    }
    own_cycles = 0;
    return has_succeeded;
}

}  // namespace watch

// Circular buffers

inline void watched_reserve(int32_t buffer, int32_t pages) {
    watch::Pause(), watch::wait_on_buffer(watch::RESERVE, buffer, pages);
}

inline void watched_wait(int32_t buffer, int32_t pages) {
    watch::Pause(), watch::wait_on_buffer(watch::WAIT, buffer, pages);
}

inline void watched_push(int32_t buffer, int32_t pages) {
    watch::Pause(), watch::note_pages(watch::PUSH, buffer, pages);
    cb_push_back(buffer, pages);
}

inline void watched_pop(int32_t buffer, int32_t pages) {
    watch::Pause(), watch::note_pages(watch::POP, buffer, pages);
    cb_pop_front(buffer, pages);
}

inline bool watched_has_room(int32_t buffer, int32_t pages) {
    return watch::polled(watch::RESERVE, buffer, pages, cb_pages_reservable_at_back(buffer, pages));
}

inline bool watched_has_pages(int32_t buffer, int32_t pages) {
    return watch::polled(watch::WAIT, buffer, pages, cb_pages_available_at_front(buffer, pages));
}

#define cb_reserve_back watched_reserve
#define cb_wait_front watched_wait
#define cb_push_back watched_push
#define cb_pop_front watched_pop
#define cb_pages_reservable_at_back watched_has_room
#define cb_pages_available_at_front watched_has_pages

// Semaphores on this core. Those of other cores are reached by requests.

inline void watched_semaphore_wait(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    watch::Pause(), watch::wait_on_semaphore(watch::SEMAPHORE_WAIT, semaphore, value);
}

inline void watched_semaphore_wait_min(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    watch::Pause(), watch::wait_on_semaphore(watch::SEMAPHORE_WAIT_MIN, semaphore, value);
}

inline void watched_semaphore_set(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    watch::Pause(), watch::note_semaphore(watch::SEMAPHORE_SET, semaphore, value);
    noc_semaphore_set(semaphore, value);
}

#define noc_semaphore_wait watched_semaphore_wait
#define noc_semaphore_wait_min watched_semaphore_wait_min
#define noc_semaphore_set watched_semaphore_set
