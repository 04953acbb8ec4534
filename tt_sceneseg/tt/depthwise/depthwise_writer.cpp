// DRAM -> cb::weights and cb::bias, while the reader gathers.
// cb::out -> the tiled output, without the spare positions.
// cb::sum -> cb::sums of the plane's first core. There, cb::mean -> the row of means.

#include "depthwise_layout.h"
#include "../common/transfers.h"

template <typename Tensor>
inline uint64_t planes_face(const Tensor& row) {
    return row.get_noc_addr(plane() / 2, plane() % 2 * FLOAT_FACE_BYTES);
}

inline void read_parameters() {
    noc_async_read(tensor::weights().get_noc_addr(plane()), get_write_ptr(cb::weights), WEIGHT_BYTES);
    noc_async_read(planes_face(tensor::bias()), get_write_ptr(cb::bias), VECTOR_PAIR_BYTES);
    noc_async_read_barrier();
    cb_push_back(cb::weights, POSITIONS);
    cb_push_back(cb::bias, 1);
}

// Nothing is popped: the compute kernel reads the tiles again for their sum.
inline void write_rows() {
    const auto y = tensor::y();
    for (uint32_t row = 0; row < band_rows(); ++row) {
        cb_wait_front(cb::out, (row * PITCH + OUT_WIDTH + POSITIONS - 1) / POSITIONS);
        const uint32_t start = get_read_ptr(cb::out) + row * PITCH * OUT_BYTES;
        const auto write = [&](uint32_t page, uint32_t offset, uint32_t column, uint32_t pixels) {
            noc_async_write(start + column * OUT_BYTES, y.get_noc_addr(page, offset), pixels * OUT_BYTES);
        };
        for_each_piece<OUT_WIDTH, OUT_BYTES>(top_row() + row, write);
    }
}

inline void send_sum() {
    const uint32_t first = plane() * BANDS, slot = get_write_ptr(cb::sums) + band() * FLOAT_ROW_BYTES;
    cb_wait_front(cb::sum, 1);
    noc_async_write(get_read_ptr(cb::sum), get_noc_addr(CORE_X[first], CORE_Y[first], slot), FLOAT_ROW_BYTES);
    noc_async_write_barrier();
    noc_semaphore_inc(get_noc_addr(CORE_X[first], CORE_Y[first], get_semaphore(0)), 1);
    noc_async_atomic_barrier();
}

inline void write_mean() {
    noc_semaphore_wait(semaphore(0), BANDS);
    cb_push_back(cb::sums, 1);
    cb_wait_front(cb::mean, 1);
    noc_async_write(get_read_ptr(cb::mean), planes_face(tensor::mean()), FLOAT_ROW_BYTES);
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
