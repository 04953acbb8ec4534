// Where the fused squeeze-and-excitation program keeps things in L1.
//
// Each of CORES cores owns TILES column tiles of the row. It multiplies them into a partial hidden vector, the
// cores swap their partials, and each then makes its own TILES tiles of the output.

constexpr uint32_t TILE_BYTES = 4096;
constexpr uint32_t FACE_BYTES = 1024;
constexpr uint32_t FACE_ROW_BYTES = 64;

// Four face rows, which are two vectors. Only the first row of a tensor's tile matters, so its two halves travel
// alone: half h of the core's tile t is the first row of slot 2 * t + h. A partial hidden vector fills one slot.
constexpr uint32_t SLOT_BYTES = 4 * FACE_ROW_BYTES;
