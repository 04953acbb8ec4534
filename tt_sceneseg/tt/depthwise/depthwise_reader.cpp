// Gathers this core's plane of its band from the map in L1, with the halo rows and a border of zeros.
// It hands the rows over in a few steps, so that the arithmetic starts long before the last has come.

#include "depthwise_layout.h"
#include "../common/transfers.h"

constexpr uint32_t LEAST_STEP_BYTES = 8192;  // a smaller step would spend more time at its barrier than it saves

// Starts to read one of the band's input rows.
template <typename Tensor>
FORCE_INLINE void gather_row(const Tensor& x, uint32_t row, uint32_t start) {
    // Above the image this wraps around to beyond it, so one test finds both kinds of row that are all border.
    const uint32_t y = top_row() * STRIDE + row - PAD;
    const uint32_t width = y < HEIGHT ? WIDTH : 0;
    const uint32_t first_pixel = start + PAD * IN_BYTES;

    // The right border runs on into the left one of the next row.
    fill_with_zeros(first_pixel + width * IN_BYTES, (IN_PITCH - width) * IN_BYTES);
    if (width == 0) {
        return;
    }
    if constexpr (READS_PLANES) {
        noc_async_read(x.get_noc_addr(y * PLANES + plane()), first_pixel, WIDTH * IN_BYTES);
    } else {
        const auto read = [&](uint32_t page, uint32_t offset, uint32_t column, uint32_t pixels) {
            const uint32_t to = first_pixel + column * IN_BYTES;
            noc_async_read<FLOAT_FACE_BYTES>(x.get_noc_addr(page, offset), to, pixels * IN_BYTES);
        };
        for_each_piece<CHANNEL_TILES, IN_BYTES>(plane(), y * WIDTH, WIDTH, read);
    }
}

FORCE_INLINE void hand_over(uint32_t positions) {
    noc_async_read_barrier();
    for (uint32_t parity = 0; parity < STRIDE; ++parity) {
        cb_push_back(buffer_of(parity), positions);
    }
}

void kernel_main() {
    const auto x = tensor::x();
    uint32_t starts[STRIDE];
    for (uint32_t parity = 0; parity < STRIDE; ++parity) {
        starts[parity] = get_write_ptr(buffer_of(parity));
        fill_with_zeros(starts[parity], PAD * IN_BYTES);
    }

    const uint32_t input_rows = (band_rows() - 1) * STRIDE + SIZE;
    uint32_t handed_over = 0;  // positions of each buffer
#pragma GCC unroll 0
    for (uint32_t row = 0; row < input_rows; ++row) {
        gather_row(x, row, starts[row % STRIDE] + input_position(row) * IN_BYTES);
        const uint32_t gathered = input_position(row + 1);
        const bool is_worth_a_step = STRIDE * (gathered - handed_over) * IN_BYTES >= LEAST_STEP_BYTES;
        if (is_worth_a_step && gathered >= positions_for(0)) {
            hand_over(gathered - handed_over);
            handed_over = gathered;
        }
    }
    hand_over(ROW_PAGES - handed_over);
}
