// Events on the pages of a circular buffer.

#pragma once

#include "internal/circular_buffer_interface.h"
#include "log.h"

namespace watch {

// Describes a call on so many of a buffer's pages, from page `first` on. Pages are counted from the buffer's write
// pointer for the calls that fill it, and from its read pointer for the others.
inline Event on_pages(Kind kind, uint32_t buffer, uint32_t pages, uint32_t first = 0) {
    const LocalCBInterface& fifo = get_local_cb_interface(buffer);
    const bool is_at_back = kind == RESERVE || kind == PUSH || kind == PACK_TILES;
    const uint32_t pointer = is_at_back ? fifo.fifo_wr_ptr : fifo.fifo_rd_ptr;
    const uint32_t start = (pointer + first * fifo.fifo_page_size) << cb_addr_shift;
    const uint32_t end = start + ((pages * fifo.fifo_page_size) << cb_addr_shift);
    return {kind, uint8_t(buffer), 0, current_site, {start, end, first + pages}};
}

}  // namespace watch
