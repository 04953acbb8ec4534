// For each chunk: the convolution of its row's parity -> cb::phases, the skip link's -> cb::skip, and if its bias is
// not the last chunk's, DRAM -> cb::bias.
//
// A pixel of `even` or `odd` is two of the output, and their rows have one pixel too many at each end.

#include "interleave_layout.h"

template <uint32_t ROW_BYTES, typename Tensor>
inline void read_pixels(const Tensor& tensor, uint32_t first, uint32_t pixels, uint32_t buffer) {
    cb_reserve_back(buffer, CHUNK_TILES);
    const uint32_t to = get_write_ptr(buffer);
    const auto read = [&](uint64_t from, uint32_t done, uint32_t bytes) { noc_async_read(from, to + done, bytes); };
    for_each_page<ROW_BYTES>(tensor, first * PIXEL_BYTES, pixels * PIXEL_BYTES, read);
}

void kernel_main() {
    const auto even = tensor::even();
    const auto odd = tensor::odd();
    const auto skip = tensor::skip();
    for (uint32_t index = first_chunk(); index < end_chunk(); ++index) {
        const Chunk chunk(index);
        const uint32_t first = chunk.y / 2 * (WIDTH + 2) + chunk.x + 1;
        if (chunk.y % 2) {
            read_pixels<2 * PIXEL_BYTES>(odd, first, chunk.pixels, cb::phases);
        } else {
            read_pixels<2 * PIXEL_BYTES>(even, first, chunk.pixels, cb::phases);
        }
        if constexpr (HAS_SKIP) {
            read_pixels<PIXEL_BYTES>(skip, chunk.y * WIDTH + chunk.x, chunk.pixels, cb::skip);
        }
        const bool new_bias = needs_new_bias(index);
        if (new_bias) {
            cb_reserve_back(cb::bias, CHUNK_TILES);
            noc_async_read_page(chunk.bias_kind(), tensor::bias(), get_write_ptr(cb::bias));
        }
        noc_async_read_barrier();
        cb_push_back(cb::phases, CHUNK_TILES);
        if constexpr (HAS_SKIP) {
            cb_push_back(cb::skip, CHUNK_TILES);
        }
        if (new_bias) {
            cb_push_back(cb::bias, CHUNK_TILES);
        }
    }
}
