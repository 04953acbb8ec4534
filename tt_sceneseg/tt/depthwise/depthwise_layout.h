// How the depthwise convolution is divided among the cores, and how a core keeps its part in L1.
//
// A plane is 16 channels, which is the width of a tile's face. A band is a run of output rows. Each core takes one
// plane of one band.
//
// The core keeps its part flat. A position is one pixel's 16 values, and an output row is PITCH positions, of which the
// last few are spare. The unpacker takes any 64 consecutive positions for a tile. So a tap of the window is no more
// than another starting position.

#pragma once

#include "../planes/planes.h"

constexpr uint32_t PAD = SIZE / 2;
constexpr uint32_t POSITIONS = TILE_FACES * FACE_SIDE;  // in a tile
constexpr uint32_t IN_PITCH = STRIDE * PITCH;           // the positions of an input row

// These describe this core's part. Rows and tiles are those of the output.
inline uint32_t plane() { return core_index() / BANDS; }
inline uint32_t band() { return core_index() % BANDS; }
inline uint32_t top_row() { return band() * OUT_HEIGHT / BANDS; }
inline uint32_t band_rows() { return (band() + 1) * OUT_HEIGHT / BANDS - top_row(); }
inline uint32_t band_tiles() { return divide_up(band_rows() * PITCH, POSITIONS); }

// Each input row starts with its left border of PAD zeros. At stride 2 the odd rows have a buffer of their own, so that
// the rows under one tap are consecutive.
constexpr uint32_t buffer_of(uint32_t row) { return row % STRIDE ? cb::odd_rows : cb::rows; }
constexpr uint32_t input_position(uint32_t row) { return row / STRIDE * IN_PITCH; }

// Returns how many positions of each buffer the output's tiles read, up to and with this one.
constexpr uint32_t positions_for(uint32_t tile) { return STRIDE * (tile + 1) * POSITIONS + input_position(SIZE - 1) + SIZE - 1; }

// Returns the position of a tap's weights, which the matrix unit repeats down a face.
// For the second and the fourth face it takes the position 16 further on, so each run of 16 taps is there twice.
constexpr uint32_t weight_position(uint32_t tap) { return tap / FACE_SIDE * 2 * FACE_SIDE + tap % FACE_SIDE; }
