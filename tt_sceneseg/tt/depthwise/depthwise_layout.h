// How the depthwise convolution is divided among the cores, and how a core keeps its part in L1.
//
// A plane is 16 channels, which is the width of a tile's face. A band is a run of output rows. Each core takes one
// plane of one band.
//
// The core keeps its part flat. A position is one pixel's 16 values, and an output row is PITCH positions, of which the
// last few are spare. The unpacker takes any 64 consecutive positions for a tile. So a tap of the window is no more
// than another starting position.

#pragma once

#include "../common/tiles.h"

constexpr uint32_t PAD = SIZE / 2;
constexpr uint32_t POSITIONS = TILE_FACES * FACE_SIDE;  // in a tile
constexpr uint32_t IN_PITCH = STRIDE * PITCH;           // the positions of an input row

// These describe this core's part. Rows and tiles are those of the output.
inline uint32_t plane() { return core_index() / BANDS; }
inline uint32_t band() { return core_index() % BANDS; }
inline uint32_t top_row() { return band() * OUT_HEIGHT / BANDS; }
inline uint32_t band_rows() { return (band() + 1) * OUT_HEIGHT / BANDS - top_row(); }
inline uint32_t band_tiles() { return divide_up(band_rows() * PITCH, POSITIONS); }

// Returns where one of the band's input rows starts, with its left border of PAD zeros.
// At stride 2 the odd rows follow all the even ones, so that the rows under one tap are consecutive.
constexpr uint32_t input_position(uint32_t row) {
    const uint32_t parity = row % STRIDE;
    return (parity * ROWS_PER_PARITY + row / STRIDE) * IN_PITCH;
}

// Returns the position of a tap's weights, which the matrix unit repeats down a face.
// For the second and the fourth face it takes the position 16 further on, so each run of 16 taps is there twice.
constexpr uint32_t weight_position(uint32_t tap) { return tap / FACE_SIDE * 2 * FACE_SIDE + tap % FACE_SIDE; }

// Cuts this core's plane of an image row into pieces that each lie in one face of a tiled tensor, and calls
// `move(page, offset, x, pixels)` for each. `x` is the piece's first pixel in the row.
template <uint32_t ROW_PIXELS, uint32_t POSITION_BYTES, typename Move>
inline void for_each_piece(uint32_t row, Move move) {
    const uint32_t column_tile = plane() / 2;
    const uint32_t in_right_face = plane() % 2;
    uint32_t x = 0;
    while (x < ROW_PIXELS) {
        const uint32_t pixel = row * ROW_PIXELS + x;
        const uint32_t in_lower_face = pixel % TILE_SIDE / FACE_SIDE;
        const uint32_t face = 2 * in_lower_face + in_right_face;
        const uint32_t row_in_face = pixel % FACE_SIDE;
        const uint32_t pixels = smaller_of(FACE_SIDE - row_in_face, ROW_PIXELS - x);
        const uint32_t page = pixel / TILE_SIDE * CHANNEL_TILES + column_tile;
        move(page, (FACE_SIDE * face + row_in_face) * POSITION_BYTES, x, pixels);
        x += pixels;
    }
}
