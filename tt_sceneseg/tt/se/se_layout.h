// How the squeeze-and-excitation program divides its work, and how it keeps a row in L1.
//
// Each of CORES cores owns TILES column tiles of the row. It multiplies them by fc1 into a partial hidden vector. The
// cores swap their partials, and each then makes its own TILES tiles of the output.

#pragma once

#include "../common/tiles.h"

// Only the first row of a tensor's tile matters, so the two halves of that row travel alone, and all of a core's fit
// into one tile of L1. That tile is a list of entries. An entry is four rows of a face, which are two vectors.
// The left half of the core's tile t is the first row of entry 2 * t, and the right half that of entry 2 * t + 1.
// A partial hidden vector fills one whole entry.
constexpr uint32_t ENTRY_BYTES = VECTOR_PAIR_BYTES;
constexpr uint32_t FACE_ROW_BYTES = FLOAT_ROW_BYTES;  // half of a row of the input or the output

// Returns where the two entries of the core's tile start, in bytes.
constexpr uint32_t entries_of(uint32_t tile) { return 2 * tile * ENTRY_BYTES; }
