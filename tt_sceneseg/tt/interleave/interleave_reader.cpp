// Reads what each chunk needs: the convolution for its row's parity into cb::convolved, the skip link's convolution
// into cb::skip, and its bias into cb::bias unless that is there already.

#include "interleave_layout.h"

// A row of the tensors `even` and `odd` holds two pixels of the output. Their image rows have one pixel too many at
// each end.
constexpr uint32_t PAIR_BYTES = 2 * PIXEL_BYTES;
constexpr uint32_t CONVOLVED_WIDTH = WIDTH + 2;

// Starts to read a chunk's pixels into `buffer`, from a tensor whose rows have ROW_BYTES.
template <uint32_t ROW_BYTES, typename Tensor>
inline void read_pixels(const Tensor& tensor, uint32_t first_pixel, uint32_t pixels, uint32_t buffer) {
    cb_reserve_back(buffer, CHUNK_TILES);
    const uint32_t to = get_write_ptr(buffer);
    const auto read = [&](uint64_t from, uint32_t done, uint32_t bytes) { noc_async_read(from, to + done, bytes); };
    for_each_page<ROW_BYTES>(tensor, first_pixel * PIXEL_BYTES, pixels * PIXEL_BYTES, read);
}

void kernel_main() {
    const auto even = tensor::even();
    const auto odd = tensor::odd();
    const auto skip = tensor::skip();
    for (uint32_t index = first_chunk(); index < end_chunk(); ++index) {
        const Chunk chunk(index);
        const uint32_t first_pixel = chunk.y / 2 * CONVOLVED_WIDTH + chunk.x + 1;
        if (chunk.y % 2) {
            read_pixels<PAIR_BYTES>(odd, first_pixel, chunk.pixels, cb::convolved);
        } else {
            read_pixels<PAIR_BYTES>(even, first_pixel, chunk.pixels, cb::convolved);
        }
        if constexpr (HAS_SKIP) {
            read_pixels<PIXEL_BYTES>(skip, chunk.y * WIDTH + chunk.x, chunk.pixels, cb::skip);
        }
        const bool has_new_bias = needs_new_bias(index);
        if (has_new_bias) {
            cb_reserve_back(cb::bias, CHUNK_TILES);
            noc_async_read_page(chunk.bias_kind(), tensor::bias(), get_write_ptr(cb::bias));
        }
        noc_async_read_barrier();

        cb_push_back(cb::convolved, CHUNK_TILES);
        if constexpr (HAS_SKIP) {
            cb_push_back(cb::skip, CHUNK_TILES);
        }
        if (has_new_bias) {
            cb_push_back(cb::bias, CHUNK_TILES);
        }
    }
}
