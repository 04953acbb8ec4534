// Fetches the team's weights together with its other members, and then writes each block of cb::out to the planes.

#include "convolution_layout.h"
#include "../common/transfers.h"

constexpr uint32_t PARTS_ARRIVED = 0;  // the semaphore that counts the other members' parts of the weights
constexpr uint32_t OUT_PLANES = divide_up(OUTPUTS, FACE_SIDE);

// The run of a buffer's weights that this member reads from DRAM, so that the team reads each tile once.
template <uint32_t BUFFER, uint32_t TILES>
struct Part {
    const uint32_t first = member() * TILES / MEMBERS;
    const uint32_t end = (member() + 1) * TILES / MEMBERS;

    uint32_t address_of(uint32_t tile) const { return get_write_ptr(BUFFER) + tile * get_tile_size(BUFFER); }

    template <typename Tensor>
    void read(const Tensor& weights) const {
        for (uint32_t tile = first; tile < end; ++tile) {
            noc_async_read_page(team() * TILES + tile, weights, address_of(tile));
        }
    }

    void send_to(uint32_t core) const {
        const uint32_t start = address_of(first);
        if (first < end) {
            noc_async_write(start, get_noc_addr(CORE_X[core], CORE_Y[core], start), address_of(end) - start);
        }
    }
};

// Calls `visit(core)` for each other member. Each starts with the one after itself, so that they do not queue.
template <typename Visit>
FORCE_INLINE void for_each_other_member(Visit visit) {
    const uint32_t first_core = team() * MEMBERS;
    uint32_t other = member();
    for (uint32_t left = MEMBERS - 1; left > 0; --left) {
        other = other + 1 == MEMBERS ? 0 : other + 1;
        visit(first_core + other);
    }
}

inline void fetch_weights() {
    const Part<cb::weights, WEIGHT_TILES> weights;
    const Part<cb::more_weights, MORE_WEIGHT_TILES> more_weights;
    weights.read(tensor::weights());
    more_weights.read(tensor::more_weights());
    noc_async_read_barrier();

    for_each_other_member([&](uint32_t core) {
        weights.send_to(core);
        more_weights.send_to(core);
    });
    noc_async_write_barrier();
    for_each_other_member([](uint32_t core) {
        noc_semaphore_inc(get_noc_addr(CORE_X[core], CORE_Y[core], get_semaphore(PARTS_ARRIVED)), 1);
    });
    noc_semaphore_wait(semaphore(PARTS_ARRIVED), MEMBERS - 1);
    cb_push_back(cb::weights, WEIGHT_TILES);
    cb_push_back(cb::more_weights, MORE_WEIGHT_TILES);
}

// Writes the two faces of one row of the grid. They are two planes of the same pixels.
template <typename Tensor>
FORCE_INLINE void write_row(const Tensor& y, uint32_t from, uint32_t row, uint32_t left, uint32_t column_tile) {
    const uint32_t bytes = smaller_of(STRIP, WIDTH - left) * POSITION_BYTES;
    for (uint32_t face = 0; face < smaller_of(2, OUT_PLANES - 2 * column_tile); ++face) {
        const uint64_t to = y.get_noc_addr(row * OUT_PLANES + 2 * column_tile + face, left * POSITION_BYTES);
        noc_async_write<FACE_BYTES>(from + face * FACE_BYTES, to, bytes);
    }
}

// Writes one row of an upsampling's grid. Its tile is one plane of the upper or the lower pixels, and was packed row by
// row. So its two faces, which are the left and the right pixels, have been interleaved.
template <typename Tensor>
FORCE_INLINE void write_upsampled_row(const Tensor& y, uint32_t from, uint32_t row, uint32_t left, uint32_t column_tile) {
    const uint32_t image_row = 2 * row + column_tile % 2 - 1;  // above the image, this wraps around to beyond it
    if (image_row >= 2 * HEIGHT) {
        return;
    }
    const uint32_t outside = left == 0;  // pixels, at the left
    const uint32_t first_x = 2 * left + outside - 1;
    const uint32_t pixels = smaller_of(2 * STRIP - outside, 2 * WIDTH - first_x);
    const uint64_t to = y.get_noc_addr(image_row * OUT_PLANES + column_tile / 2, first_x * POSITION_BYTES);
    noc_async_write<2 * FACE_BYTES>(from + outside * POSITION_BYTES, to, pixels * POSITION_BYTES);
}

template <typename Tensor>
FORCE_INLINE void write_block(const Tensor& y, const Patch& patch, uint32_t first_column_tile) {
    const uint32_t rows = smaller_of(PATCH_ROWS, GRID_HEIGHT - patch.top);
    for (uint32_t row = 0; row < rows; ++row) {
        for (uint32_t column = 0; column < BLOCK_WIDTH; ++column) {
            const uint32_t tile = row / 2 * BLOCK_WIDTH + column;
            const uint32_t from = get_read_ptr(cb::out) + (TILE_FACES * tile + row % 2 * 2) * FACE_BYTES;
            if constexpr (UPSAMPLES) {
                write_upsampled_row(y, from, patch.top + row, patch.left, first_column_tile + column);
            } else {
                write_row(y, from, patch.top + row, patch.left, first_column_tile + column);
            }
        }
    }
}

void kernel_main() {
    fetch_weights();
    const auto y = tensor::y();
    for (uint32_t index = first_patch(); index < end_patch(); ++index) {
        for (uint32_t column = 0; column < COLUMN_TILES; column += BLOCK_WIDTH) {
            cb_wait_front(cb::out, BLOCK_TILES);
            write_block(y, Patch(index), team() * COLUMN_TILES + column);
            noc_async_writes_flushed();
            cb_pop_front(cb::out, BLOCK_TILES);
        }
    }
    noc_async_write_barrier();
    noc_async_atomic_barrier();
}
