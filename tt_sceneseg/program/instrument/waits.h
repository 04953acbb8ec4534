// For a build under the watcher. While a marked call runs, its site is the processor's waypoint, so the watcher's log
// says on which line each processor is stuck.

namespace watch {

FORCE_INLINE void waypoint(uint32_t text) { (WATCHER_WAYPOINT_MAILBOX)[internal_::get_hw_thread_idx()] = text; }

struct At {
    At(uint32_t site) { waypoint(site); }
    ~At() { waypoint('K'); }
};

}  // namespace watch

#ifndef COMPILE_FOR_TRISC
// These set waypoints of their own, which name no line. So the waiting is done before they are called.
#define WATCH_UNTIL(condition) \
    while (!(condition)) invalidate_l1_cache()

inline void watched_wait_front(int32_t buffer, int32_t pages) {
    WATCH_UNTIL(cb_pages_available_at_front(buffer, pages));
    cb_wait_front(buffer, pages);
}
inline void watched_reserve_back(int32_t buffer, int32_t pages) {
    WATCH_UNTIL(cb_pages_reservable_at_back(buffer, pages));
    cb_reserve_back(buffer, pages);
}
inline void watched_semaphore_wait(volatile tt_l1_ptr uint32_t* at, uint32_t value) { WATCH_UNTIL(*at == value); }
inline void watched_semaphore_wait_min(volatile tt_l1_ptr uint32_t* at, uint32_t value) { WATCH_UNTIL(*at >= value); }

#define cb_wait_front watched_wait_front
#define cb_reserve_back watched_reserve_back
#define noc_semaphore_wait watched_semaphore_wait
#define noc_semaphore_wait_min watched_semaphore_wait_min
#endif
