// The shape of a tile, for every kind of kernel.
//
// A tile has 32 x 32 values. It is stored as four faces of 16 x 16, each row by row, in this order: upper left,
// upper right, lower left, lower right.

#pragma once

constexpr uint32_t TILE_SIDE = 32;
constexpr uint32_t FACE_SIDE = 16;
constexpr uint32_t TILE_FACES = 4;

// The sizes of a float32 tile's parts.
constexpr uint32_t FLOAT_ROW_BYTES = FACE_SIDE * sizeof(float);  // one row of a face
constexpr uint32_t FLOAT_FACE_BYTES = FACE_SIDE * FLOAT_ROW_BYTES;
constexpr uint32_t FLOAT_TILE_BYTES = TILE_FACES * FLOAT_FACE_BYTES;
constexpr uint32_t VECTOR_PAIR_BYTES = 4 * FLOAT_ROW_BYTES;  // four rows of a face are two vectors; see vectors.h

// Returns how many parts of `size` it takes to hold `count`.
constexpr uint32_t divide_up(uint32_t count, uint32_t size) { return (count + size - 1) / size; }

constexpr uint32_t smaller_of(uint32_t a, uint32_t b) { return a < b ? a : b; }
