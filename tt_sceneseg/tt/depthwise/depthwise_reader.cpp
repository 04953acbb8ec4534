// The tiled map in L1 -> cb::rows: this core's plane of its band, with the halo rows and a border of zeros.

#include "depthwise_layout.h"
#include "../common/transfers.h"

void kernel_main() {
    const auto x = tensor::x();
    const uint32_t rows = (band_rows() - 1) * STRIDE + SIZE;
    for (uint32_t row = 0; row < rows; ++row) {
        const uint32_t y = top_row() * STRIDE + row - PAD;  // above the image, this wraps to beyond it
        const uint32_t start = get_write_ptr(cb::rows) + input_position(row) * IN_BYTES;
        const uint32_t width = y < HEIGHT ? WIDTH : 0, first_pixel = start + PAD * IN_BYTES;
        fill_with_zeros(start, PAD * IN_BYTES);
        // The right border runs on into the left one of the next row.
        fill_with_zeros(first_pixel + width * IN_BYTES, (IN_PITCH - width) * IN_BYTES);
        if (width) {
            for_each_piece<WIDTH, IN_BYTES>(y, [&](uint32_t page, uint32_t offset, uint32_t column, uint32_t pixels) {
                noc_async_read(x.get_noc_addr(page, offset), first_pixel + column * IN_BYTES, pixels * IN_BYTES);
            });
        }
    }
    noc_async_read_barrier();
    cb_push_back(cb::rows, ROW_PAGES);
}
