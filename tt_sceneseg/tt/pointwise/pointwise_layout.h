// How a pointwise layer is divided among the cores.
//
// A core makes COLUMN_TILES tiles of outputs, for a run of the map's rows of tiles. RUNS cores have the same outputs.

#pragma once

#include "../common/tiles.h"

constexpr uint32_t ROW_TILES = divide_up(PIXELS, TILE_SIDE);
constexpr uint32_t INPUT_TILES = divide_up(INPUTS, TILE_SIDE);
constexpr uint32_t WEIGHT_TILES = (INPUT_TILES + 1) * COLUMN_TILES;  // the last row of them has the bias

inline uint32_t first_column() { return core_index() / RUNS * COLUMN_TILES; }
inline uint32_t first_row() { return core_index() % RUNS * ROW_TILES / RUNS; }
inline uint32_t end_row() { return (core_index() % RUNS + 1) * ROW_TILES / RUNS; }
