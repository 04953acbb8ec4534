// Reads the weights and the bias while the reader gathers, writes the band's output, and sends the band's sum to the
// plane's first core. That core also writes the plane's mean.

#include "depthwise_layout.h"
#include "../common/transfers.h"

constexpr uint32_t SUMS_ARRIVED = 0;  // the semaphore that counts them, on the plane's first core

// Returns the address of the face that holds this core's plane, in a float32 tensor of one row of tiles.
template <typename Tensor>
inline uint64_t face_of_plane(const Tensor& row) {
    return row.get_noc_addr(plane() / 2, plane() % 2 * FLOAT_FACE_BYTES);
}

inline void read_parameters() {
    noc_async_read(tensor::weights().get_noc_addr(plane()), get_write_ptr(cb::weights), WEIGHT_BYTES);
    noc_async_read(face_of_plane(tensor::bias()), get_write_ptr(cb::bias), VECTOR_PAIR_BYTES);
    noc_async_read_barrier();
    cb_push_back(cb::weights, POSITIONS);
    cb_push_back(cb::bias, 1);
}

// Writes each row of cb::out to the tiled output as soon as it is ready, without its spare positions.
// Nothing is popped, because the compute kernel reads the tiles again for their sum.
inline void write_rows() {
    const auto y = tensor::y();
#pragma GCC unroll 0
    for (uint32_t row = 0; row < band_rows(); ++row) {
        const uint32_t tiles_to_row_end = divide_up(row * PITCH + OUT_WIDTH, POSITIONS);
        cb_wait_front(cb::out, tiles_to_row_end);
        const uint32_t start = get_read_ptr(cb::out) + row * PITCH * OUT_BYTES;
        const auto write = [&](uint32_t page, uint32_t offset, uint32_t column, uint32_t pixels) {
            noc_async_write<FLOAT_FACE_BYTES>(start + column * OUT_BYTES, y.get_noc_addr(page, offset), pixels * OUT_BYTES);
        };
        for_each_piece<CHANNEL_TILES, OUT_BYTES>(plane(), (top_row() + row) * OUT_WIDTH, OUT_WIDTH, write);
    }
}

// Sends cb::sum to this band's position in cb::sums of the plane's first core.
inline void send_sum() {
    const uint32_t first_core = plane() * BANDS;
    const uint32_t to = get_write_ptr(cb::sums) + band() * FLOAT_ROW_BYTES;
    cb_wait_front(cb::sum, 1);
    noc_async_write(get_read_ptr(cb::sum), get_noc_addr(CORE_X[first_core], CORE_Y[first_core], to), FLOAT_ROW_BYTES);
    noc_async_write_barrier();
    noc_semaphore_inc(get_noc_addr(CORE_X[first_core], CORE_Y[first_core], get_semaphore(SUMS_ARRIVED)), 1);
    noc_async_atomic_barrier();
}

// Hands all the bands' sums to the compute kernel, and writes the mean that it makes of them.
inline void write_mean() {
    noc_semaphore_wait(semaphore(SUMS_ARRIVED), BANDS);
    cb_push_back(cb::sums, 1);
    cb_wait_front(cb::mean, 1);
    noc_async_write(get_read_ptr(cb::mean), face_of_plane(tensor::mean()), FLOAT_ROW_BYTES);
    noc_async_write_barrier();
}

void kernel_main() {
    read_parameters();
    write_rows();
    send_sum();
    if (band() == 0) {
        write_mean();
    }
}
