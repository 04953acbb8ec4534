// Reads the weights of this core's outputs, and writes each tile of cb::out: whole, or face by face into planes.

#include "pointwise_layout.h"

constexpr uint32_t OUTPUT_TILES = divide_up(OUTPUTS, TILE_SIDE);
constexpr uint32_t PLANES = divide_up(OUTPUTS, FACE_SIDE);

inline void read_weights() {
    const auto weights = tensor::weights();
    uint32_t to = get_write_ptr(cb::weights);
    for (uint32_t k = 0; k <= INPUT_TILES; ++k) {
        for (uint32_t column = 0; column < COLUMN_TILES; ++column, to += get_tile_size(cb::weights)) {
            noc_async_read_page(k * OUTPUT_TILES + first_column() + column, weights, to);
        }
    }
    noc_async_read_barrier();
    cb_push_back(cb::weights, WEIGHT_TILES);
}

// Writes a tile into planes. It is cut where a face ends, and where an image row does.
template <typename Tensor>
FORCE_INLINE void write_planes(const Tensor& y, uint32_t tile, uint32_t row_tile, uint32_t column_tile) {
    constexpr uint32_t POSITION_BYTES = FACE_SIDE * OUT_BYTES;
    constexpr uint32_t FACE_BYTES = FACE_SIDE * POSITION_BYTES;
    const uint32_t end = smaller_of((row_tile + 1) * TILE_SIDE, PIXELS);
    uint32_t pixel = row_tile * TILE_SIDE;
    while (pixel < end) {
        const uint32_t x = pixel % WIDTH;
        const uint32_t pixels = smaller_of(FACE_SIDE - pixel % FACE_SIDE, WIDTH - x);
        const uint32_t from = tile + pixel % TILE_SIDE / FACE_SIDE * 2 * FACE_BYTES + pixel % FACE_SIDE * POSITION_BYTES;
        for (uint32_t side = 0; side < smaller_of(2, PLANES - 2 * column_tile); ++side) {
            const uint64_t to = y.get_noc_addr(pixel / WIDTH * PLANES + 2 * column_tile + side, x * POSITION_BYTES);
            noc_async_write<FACE_BYTES>(from + side * FACE_BYTES, to, pixels * POSITION_BYTES);
        }
        pixel += pixels;
    }
}

void kernel_main() {
    read_weights();
    const auto y = tensor::y();
    for (uint32_t row = first_row(); row < end_row(); ++row) {
        for (uint32_t column = first_column(); column < first_column() + COLUMN_TILES; ++column) {
            cb_wait_front(cb::out, 1);
            if constexpr (WRITES_PLANES) {
                write_planes(y, get_read_ptr(cb::out), row, column);
            } else {
                noc_async_write_page(row * OUTPUT_TILES + column, y, get_read_ptr(cb::out));
            }
            noc_async_writes_flushed();
            cb_pop_front(cb::out, 1);
        }
    }
    noc_async_write_barrier();
}
