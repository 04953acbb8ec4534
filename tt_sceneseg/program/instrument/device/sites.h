// Keeps track of the line of the kernel whose call is running. Under the watcher, that is the processor's waypoint.
//
// sites.py marks each call that matters as `watch::At{site}, call(...)`. The temporary lives as long as the call.

#pragma once

#include "cycles.h"

// Only the plain build should give these warnings.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC diagnostic ignored "-Wmultistatement-macros"
#pragma GCC diagnostic ignored "-Wparentheses"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"

#ifdef WATCHER_ENABLED
#include "hostdev/dev_msgs.h"
#include "internal/hw_thread.h"
// The API's own waypoints name no line, and would overwrite ours.
#include "api/debug/waypoint.h"
#undef WAYPOINT
#define WAYPOINT(name)
#endif

namespace watch {

constexpr uint32_t NO_SITE = 0;
inline uint32_t current_site;

inline void enter(uint32_t site) {
    current_site = site;
#ifdef WATCHER_ENABLED
    constexpr uint32_t IN_KERNEL = 'K';  // the firmware's own waypoint for a running kernel
    auto* waypoints = reinterpret_cast<volatile uint32_t*>(GET_MAILBOX_ADDRESS_DEV(watcher.debug_waypoint));
    waypoints[internal_::get_hw_thread_idx()] = site == NO_SITE ? IN_KERNEL : site;
#endif
}

struct At {
    uint32_t outer_site;

    __attribute__((always_inline)) At(uint32_t site) {
        Pause pause(/*next_site=*/site);
        outer_site = current_site;
        enter(site);
    }

    __attribute__((always_inline)) ~At() {
        Pause pause;
        enter(outer_site);
    }
};

}  // namespace watch
