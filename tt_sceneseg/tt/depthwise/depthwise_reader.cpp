// Gathers this core's plane of its band from the tiled map in L1 into cb::rows.
// It adds the halo rows, and a border of zeros.

#include "depthwise_layout.h"
#include "../common/transfers.h"

void kernel_main() {
    const auto x = tensor::x();
    const uint32_t input_rows = (band_rows() - 1) * STRIDE + SIZE;
    for (uint32_t row = 0; row < input_rows; ++row) {
        // Above the image this wraps around to beyond it, so one test finds both kinds of row that are all border.
        const uint32_t y = top_row() * STRIDE + row - PAD;
        const uint32_t start = get_write_ptr(cb::rows) + input_position(row) * IN_BYTES;
        const uint32_t width = y < HEIGHT ? WIDTH : 0;
        const uint32_t first_pixel = start + PAD * IN_BYTES;

        fill_with_zeros(start, PAD * IN_BYTES);
        // The right border runs on into the left one of the next row.
        fill_with_zeros(first_pixel + width * IN_BYTES, (IN_PITCH - width) * IN_BYTES);
        if (width) {
            const auto read = [&](uint32_t page, uint32_t offset, uint32_t column, uint32_t pixels) {
                noc_async_read(x.get_noc_addr(page, offset), first_pixel + column * IN_BYTES, pixels * IN_BYTES);
            };
            for_each_piece<WIDTH, IN_BYTES>(y, read);
        }
    }
    noc_async_read_barrier();
    cb_push_back(cb::rows, ROW_PAGES);
}
