// Goes before a kernel that runs under the watcher, so that the watcher's log names the line of a stuck processor.
//
// The log shows each processor's waypoint, a word of four characters. While a marked call runs, that is its site.

namespace watch {

constexpr uint32_t IN_KERNEL = 'K';  // the firmware's own waypoint for a running kernel

FORCE_INLINE void set_waypoint(uint32_t characters) {
    (WATCHER_WAYPOINT_MAILBOX)[internal_::get_hw_thread_idx()] = characters;
}

// The host marks each call that matters as `watch::At{site}, call(...)`, so this lives exactly as long as the call.
struct At {
    At(uint32_t site) { set_waypoint(site); }
    ~At() { set_waypoint(IN_KERNEL); }
};

}  // namespace watch

// The data-movement API's waits set waypoints of their own, which name no line. So these stand-ins do the waiting.
#ifndef COMPILE_FOR_TRISC

inline void watched_wait_front(int32_t buffer, int32_t pages) {
    while (!cb_pages_available_at_front(buffer, pages)) {
        invalidate_l1_cache();
    }
    cb_wait_front(buffer, pages);
}

inline void watched_reserve_back(int32_t buffer, int32_t pages) {
    while (!cb_pages_reservable_at_back(buffer, pages)) {
        invalidate_l1_cache();
    }
    cb_reserve_back(buffer, pages);
}

inline void watched_semaphore_wait(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    while (*semaphore != value) {
        invalidate_l1_cache();
    }
}

inline void watched_semaphore_wait_min(volatile tt_l1_ptr uint32_t* semaphore, uint32_t value) {
    while (*semaphore < value) {
        invalidate_l1_cache();
    }
}

#define cb_wait_front watched_wait_front
#define cb_reserve_back watched_reserve_back
#define noc_semaphore_wait watched_semaphore_wait
#define noc_semaphore_wait_min watched_semaphore_wait_min
#endif
