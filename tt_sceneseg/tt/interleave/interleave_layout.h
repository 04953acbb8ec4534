// How the end of a folded decoder step is shared out.
//
// All its maps are row-major, and all its arithmetic is elementwise, so any run of values will do for a tile. A chunk
// is CHUNK_PIXELS of one output row, or what is left of that row, and each core takes a run of chunks.

#pragma once

constexpr uint32_t CHUNKS_A_ROW = (WIDTH + CHUNK_PIXELS - 1) / CHUNK_PIXELS, CHUNKS = HEIGHT * CHUNKS_A_ROW;

inline uint32_t first_chunk() { return core_index() * CHUNKS / CORES; }
inline uint32_t end_chunk() { return (core_index() + 1) * CHUNKS / CORES; }

struct Chunk {
    uint32_t y, x, pixels;

    explicit Chunk(uint32_t index) : y(index / CHUNKS_A_ROW), x(index % CHUNKS_A_ROW * CHUNK_PIXELS) {
        pixels = WIDTH - x < CHUNK_PIXELS ? WIDTH - x : CHUNK_PIXELS;
    }
    // The bias differs only at the image's border, so there are few kinds of chunk. This is a row of the bias table.
    uint32_t bias_kind() const { return 4 * (y == 0 ? 0 : y + 1 < HEIGHT ? 1 : 2) + 2 * (x == 0) + (x + pixels == WIDTH); }
};

inline bool needs_new_bias(uint32_t index) {
    return index == first_chunk() || Chunk(index).bias_kind() != Chunk(index - 1).bias_kind();
}

// Calls `move(address, done, bytes)` for each page's part of `bytes` bytes of a row-major tensor, from byte `start` of
// all its rows. A tensor that is sharded by block has several pages for each row.
template <uint32_t ROW_BYTES, typename Tensor, typename Move>
inline void for_each_page(const Tensor& tensor, uint32_t start, uint32_t bytes, Move move) {
    const uint32_t page_bytes = tensor.get_aligned_page_size(), pages_a_row = (ROW_BYTES + page_bytes - 1) / page_bytes;
    for (uint32_t done = 0, part; done < bytes; done += part) {
        const uint32_t row = (start + done) / ROW_BYTES, in_row = (start + done) % ROW_BYTES, offset = in_row % page_bytes;
        part = page_bytes - offset < ROW_BYTES - in_row ? page_bytes - offset : ROW_BYTES - in_row;
        part = part < bytes - done ? part : bytes - done;
        move(tensor.get_noc_addr(row * pages_a_row + in_row / page_bytes, offset), done, part);
    }
}
