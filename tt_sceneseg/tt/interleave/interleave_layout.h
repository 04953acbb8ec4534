// How the end of a folded upsampling is divided among the cores.
//
// A chunk is CHUNK_PIXELS pixels of one output row, or what is left of that row. Each core takes a run of chunks.
// All the maps are row-major and all the arithmetic is elementwise, so any run of values will do for a tile.

#pragma once

#include "../common/tiles.h"

constexpr uint32_t CHUNKS_PER_ROW = divide_up(WIDTH, CHUNK_PIXELS);
constexpr uint32_t CHUNKS = HEIGHT * CHUNKS_PER_ROW;

inline uint32_t first_chunk() { return core_index() * CHUNKS / CORES; }
inline uint32_t end_chunk() { return (core_index() + 1) * CHUNKS / CORES; }

// Where a chunk lies in the output.
struct Chunk {
    uint32_t y;
    uint32_t x;  // of its first pixel
    uint32_t pixels;

    explicit Chunk(uint32_t index) :
        y(index / CHUNKS_PER_ROW),
        x(index % CHUNKS_PER_ROW * CHUNK_PIXELS),
        pixels(smaller_of(WIDTH - x, CHUNK_PIXELS)) {}

    // Returns 0 in the image's top row, 2 in its bottom row, and 1 between them.
    uint32_t row_kind() const {
        if (y == 0) {
            return 0;
        }
        return y + 1 < HEIGHT ? 1 : 2;
    }

    // Returns this chunk's row of the bias table. The bias differs only at the image's border, so the table is short:
    // it is indexed by [row kind][at the left edge][at the right edge].
    uint32_t bias_kind() const {
        const bool at_left_edge = x == 0;
        const bool at_right_edge = x + pixels == WIDTH;
        return 4 * row_kind() + 2 * at_left_edge + at_right_edge;
    }
};

// Says whether a chunk's bias must be read, because it is not that of the core's chunk before.
inline bool needs_new_bias(uint32_t index) {
    return index == first_chunk() || Chunk(index).bias_kind() != Chunk(index - 1).bias_kind();
}

// Cuts a range of a row-major tensor into pieces that each lie in one page, and calls `move(address, done, bytes)` for
// each. The range is `bytes` long, and `start` counts bytes through all the rows. `done` is the length of the pieces
// before. A tensor that is sharded by block has several pages for each row.
template <uint32_t ROW_BYTES, typename Tensor, typename Move>
inline void for_each_page(const Tensor& tensor, uint32_t start, uint32_t bytes, Move move) {
    const uint32_t page_bytes = tensor.get_aligned_page_size();
    const uint32_t pages_per_row = divide_up(ROW_BYTES, page_bytes);
    uint32_t done = 0;
    while (done < bytes) {
        const uint32_t row = (start + done) / ROW_BYTES;
        const uint32_t offset_in_row = (start + done) % ROW_BYTES;
        const uint32_t offset_in_page = offset_in_row % page_bytes;
        const uint32_t left_in_page = smaller_of(page_bytes - offset_in_page, ROW_BYTES - offset_in_row);
        const uint32_t piece_bytes = smaller_of(left_in_page, bytes - done);
        const uint32_t page = row * pages_per_row + offset_in_row / page_bytes;
        move(tensor.get_noc_addr(page, offset_in_page), done, piece_bytes);
        done += piece_bytes;
    }
}
