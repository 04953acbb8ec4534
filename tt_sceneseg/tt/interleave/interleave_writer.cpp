// Writes each chunk from cb::out to the row-major output.

#include "interleave_layout.h"

void kernel_main() {
    const auto y = tensor::y();
    for (uint32_t index = first_chunk(); index < end_chunk(); ++index) {
        const Chunk chunk(index);
        cb_wait_front(cb::out, CHUNK_TILES);

        const uint32_t from = get_read_ptr(cb::out);
        const auto write = [&](uint64_t to, uint32_t done, uint32_t bytes) { noc_async_write(from + done, to, bytes); };
        const uint32_t first_pixel = chunk.y * WIDTH + chunk.x;
        for_each_page<PIXEL_BYTES>(y, first_pixel * PIXEL_BYTES, chunk.pixels * PIXEL_BYTES, write);
        noc_async_writes_flushed();
        cb_pop_front(cb::out, CHUNK_TILES);
    }
    noc_async_write_barrier();
}
