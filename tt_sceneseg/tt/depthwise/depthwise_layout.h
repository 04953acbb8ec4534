// How the depthwise convolution is shared out, and where a core keeps its part.
//
// A plane is 16 channels: the width of a tile's face. Each core takes one plane of one band of output rows, and keeps
// it flat: a position is one pixel's 16 values, and an image row is PITCH positions, of which the last few are spare.
// Any 64 consecutive positions are a tile to the unpacker. So a tap is no more than another starting position.

#pragma once

constexpr uint32_t PAD = SIZE / 2;
constexpr uint32_t POSITIONS = 64;  // in a tile
constexpr uint32_t IN_PITCH = STRIDE * PITCH;

inline uint32_t plane() { return core_index() / BANDS; }
inline uint32_t band() { return core_index() % BANDS; }
inline uint32_t top_row() { return band() * OUT_HEIGHT / BANDS; }
inline uint32_t band_rows() { return (band() + 1) * OUT_HEIGHT / BANDS - top_row(); }
inline uint32_t band_tiles() { return (band_rows() * PITCH + POSITIONS - 1) / POSITIONS; }

// Where the band's input row starts, with PAD zeros. At stride 2 the odd rows follow all the even ones, so that the
// rows under one tap are consecutive.
constexpr uint32_t input_position(uint32_t row) { return (row % STRIDE * ROW_SLOTS + row / STRIDE) * IN_PITCH; }

// A tap's weights are one position, which the matrix unit repeats down a face. For the second and the fourth face it
// takes the position 16 further on, so each run of 16 taps is there twice.
constexpr uint32_t weight_position(uint32_t tap) { return tap / 16 * 32 + tap % 16; }

// Calls `move(page, offset, x, pixels)` for each piece of an image row that lies in one face of a tiled tensor.
template <uint32_t ROW_PIXELS, uint32_t POSITION_BYTES, typename Move>
inline void for_each_piece(uint32_t row, Move move) {
    const uint32_t column_tile = plane() / 2, right_face = plane() % 2;
    for (uint32_t x = 0, pixels; x < ROW_PIXELS; x += pixels) {
        const uint32_t pixel = row * ROW_PIXELS + x, face = pixel % 32 / 16 * 2 + right_face, in_face = pixel % 16;
        pixels = 16 - in_face < ROW_PIXELS - x ? 16 - in_face : ROW_PIXELS - x;
        move(pixel / 32 * CHANNEL_TILES + column_tile, (16 * face + in_face) * POSITION_BYTES, x, pixels);
    }
}
