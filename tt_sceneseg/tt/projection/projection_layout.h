// How the gated projection is shared out.
//
// Each column of the core grid makes one column of output tiles, and each of its cores a run of that column. The gate
// scales the weights and not the map, since they are fewer: the column's top core does that, and multicasts them.

#pragma once

constexpr uint32_t DOWN = CORES / ACROSS;
constexpr uint32_t RUNS = ACROSS / OUTPUT_TILES * DOWN;  // a wide grid has several columns for each of the output's

inline uint32_t grid_column() { return core_index() % ACROSS; }
inline bool is_top_core() { return core_index() < ACROSS; }
inline uint32_t output_column() { return grid_column() % OUTPUT_TILES; }
inline uint32_t run() { return grid_column() / OUTPUT_TILES * DOWN + core_index() / ACROSS; }
inline uint32_t first_row() { return run() * ROW_TILES / RUNS; }
inline uint32_t end_row() { return (run() + 1) * ROW_TILES / RUNS; }
