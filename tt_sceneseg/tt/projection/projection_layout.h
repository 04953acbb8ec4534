// How the gated projection is divided among the cores.
//
// The cores are a grid of ACROSS by DOWN. Each column of that grid makes one column of output tiles, and each of its
// cores makes a run of that column's rows. A wide grid has several columns for each column of the output.
//
// The gate scales the weights and not the map, since the weights are fewer. The top core of each column does that, and
// multicasts the gated weights to its column.

#pragma once

constexpr uint32_t DOWN = CORES / ACROSS;
constexpr uint32_t RUNS = ACROSS / OUTPUT_TILES * DOWN;  // in each column of the output

inline uint32_t grid_column() { return core_index() % ACROSS; }
inline uint32_t grid_row() { return core_index() / ACROSS; }
inline bool is_top_core() { return core_index() < ACROSS; }

// This core makes the output tiles from first_row() up to end_row() in output_column().
inline uint32_t output_column() { return grid_column() % OUTPUT_TILES; }
inline uint32_t run() { return grid_column() / OUTPUT_TILES * DOWN + grid_row(); }
inline uint32_t first_row() { return run() * ROW_TILES / RUNS; }
inline uint32_t end_row() { return (run() + 1) * ROW_TILES / RUNS; }
