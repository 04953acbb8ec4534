// How the stem's output is divided among the cores.
//
// A tile is 32 pixels of one output row by 32 channels. Each core makes a run of consecutive tiles.

#pragma once

#include "../common/tiles.h"

constexpr uint32_t TILES_PER_ROW = OUT_WIDTH / TILE_SIDE;

inline uint32_t first_tile() { return core_index() * TILES / CORES; }
inline uint32_t end_tile() { return (core_index() + 1) * TILES / CORES; }
