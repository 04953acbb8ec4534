// How the stem's output is shared out. A tile is 32 pixels of one output row by 32 channels, and each core makes a
// run of consecutive tiles.

constexpr uint32_t TILES_PER_ROW = OUT_WIDTH / 32;

inline uint32_t first_tile() { return core_index() * TILES / CORES; }
inline uint32_t end_tile() { return (core_index() + 1) * TILES / CORES; }
