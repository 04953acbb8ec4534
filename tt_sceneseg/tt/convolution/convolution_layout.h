// How a convolution is divided among the cores, and how a core keeps its input in L1.
//
// The window has SIZE x SIZE pixels, and the map has one pixel of zeros all round. The window's places are the grid. A
// patch is a piece of the grid: PATCH_ROWS rows of a strip, which is as wide as 16 pixels of input allow.
//
// A position is one pixel of one plane. For each pair of planes, a core keeps the patch's input rows one after another,
// and each row is 16 positions of the first plane and 16 of the second. Two rows are then a tile, and a tap of the
// window is no more than another starting position. A tap to the right takes the last positions of a face from the face
// behind it. Those only reach outputs beyond the strip, which are not written.
//
// A team is the cores that have the same weights, which are those of COLUMN_TILES tiles of outputs. Its members divide
// the patches among themselves.

#pragma once

#include "../common/tiles.h"

// A window of 2 x 2 is a folded upsampling. Each place of its grid gives 2 x 2 pixels, from one row and one column
// before twice its own.
constexpr bool UPSAMPLES = SIZE == 2;
constexpr uint32_t GRID_HEIGHT = HEIGHT + UPSAMPLES;
constexpr uint32_t GRID_WIDTH = WIDTH + UPSAMPLES;
constexpr uint32_t STRIP = FACE_SIDE + 1 - SIZE;
constexpr uint32_t STRIPS = divide_up(GRID_WIDTH, STRIP);

// A block is the tiles that fill the destination registers. A patch is one block high.
constexpr uint32_t BLOCK_TILES = BLOCK_HEIGHT * BLOCK_WIDTH;
constexpr uint32_t PATCH_ROWS = 2 * BLOCK_HEIGHT;
constexpr uint32_t INPUT_ROWS = PATCH_ROWS + SIZE - 1;
constexpr uint32_t PATCHES = STRIPS * divide_up(GRID_HEIGHT, PATCH_ROWS);

constexpr uint32_t POSITION_BYTES = FACE_SIDE * sizeof(uint16_t);
constexpr uint32_t FACE_BYTES = FACE_SIDE * POSITION_BYTES;
constexpr uint32_t ROW_POSITIONS = 2 * FACE_SIDE;
constexpr uint32_t TILE_POSITIONS = 2 * ROW_POSITIONS;
constexpr uint32_t PAIR_POSITIONS = INPUT_ROWS * ROW_POSITIONS;  // of one pair of planes

// cb::patch has the map's pairs of planes, then the skip link's, and then the ones that the bias is multiplied by.
constexpr uint32_t FIRST_SKIP_POSITION = MAP_PAIRS * PAIR_POSITIONS;
constexpr uint32_t FIRST_ONES_POSITION = FIRST_SKIP_POSITION + SKIP_PAIRS * PAIR_POSITIONS;
constexpr uint32_t PATCH_POSITIONS = FIRST_ONES_POSITION + PATCH_ROWS * ROW_POSITIONS;

// A team's tiles of weights. cb::weights has the map's, and cb::more_weights those of the skip link and the bias.
constexpr uint32_t WEIGHT_TILES = COLUMN_TILES * SIZE * SIZE * MAP_PAIRS;
constexpr uint32_t MORE_WEIGHT_TILES = COLUMN_TILES * (SIZE * SIZE * SKIP_PAIRS + 1);

inline uint32_t team() { return core_index() / MEMBERS; }
inline uint32_t member() { return core_index() % MEMBERS; }
inline uint32_t first_patch() { return member() * PATCHES / MEMBERS; }
inline uint32_t end_patch() { return (member() + 1) * PATCHES / MEMBERS; }

// Where a patch starts on the grid.
struct Patch {
    uint32_t top;
    uint32_t left;

    explicit Patch(uint32_t index) : top(index / STRIPS * PATCH_ROWS), left(index % STRIPS * STRIP) {}
};
