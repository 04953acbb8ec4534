// Goes before a kernel that records nothing. Its marks only name the running line.

#include "sites.h"

namespace watch {

using AtWait = At;
using AtUnseen = At;
using AtLook = At;

inline void settle(uint32_t, uint32_t) {}
inline void start() { enter(NO_SITE); }
inline void finish() {}

}  // namespace watch
