// Turns a canvas, which has one 3-byte page for each pixel, into one page for each image row.
// Core i takes rows i, i + CORES, and so on.

#include "../../program/stores.h"

constexpr uint32_t PIXEL_BYTES = 3;
constexpr uint32_t READ_BYTES = 4;  // a pixel is read as a whole word

void kernel_main() {
    const auto canvas = tensor::canvas();
    const uint32_t sticks = get_write_ptr(cb::sticks);
    const uint32_t packed = get_write_ptr(cb::packed);
    for (uint32_t row = core_index(); row < HEIGHT; row += CORES) {
        // A read from DRAM must land on an aligned address, so the pixels arrive STICK_BYTES apart.
        for (uint32_t pixel = 0; pixel < WIDTH; ++pixel) {
            noc_async_read(canvas.get_noc_addr(row * WIDTH + pixel), sticks + pixel * STICK_BYTES, READ_BYTES);
        }
        noc_async_read_barrier();

        const auto* in = reinterpret_cast<volatile tt_l1_ptr uint8_t*>(sticks);
        auto* out = reinterpret_cast<volatile tt_l1_ptr uint8_t*>(packed);
        for (uint32_t pixel = 0; pixel < WIDTH; ++pixel) {
            out[0] = in[0];
            out[1] = in[1];
            out[2] = in[2];
            in += STICK_BYTES;
            out += PIXEL_BYTES;
        }
        await_store(out - 1);

        noc_async_write(packed, tensor::rows().get_noc_addr(row), PIXEL_BYTES * WIDTH);
        noc_async_write_barrier();
    }
}
