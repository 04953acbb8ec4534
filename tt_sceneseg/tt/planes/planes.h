// Where a plane's pixels lie in a tiled map. kernel.py says what a plane is.

#pragma once

#include "../common/tiles.h"

// Cuts a run of one plane's pixels into pieces that each lie in one face of a tiled map, and calls
// `move(page, offset, done, pixels)` for each. `done` counts the pixels of the pieces before.
template <uint32_t CHANNEL_TILES, uint32_t POSITION_BYTES, typename Move>
FORCE_INLINE void for_each_piece(uint32_t plane, uint32_t first_pixel, uint32_t run, Move move) {
    uint32_t done = 0;
    while (done < run) {
        const uint32_t pixel = first_pixel + done;
        const uint32_t in_lower_face = pixel % TILE_SIDE / FACE_SIDE;
        const uint32_t face = 2 * in_lower_face + plane % 2;
        const uint32_t row_in_face = pixel % FACE_SIDE;
        const uint32_t pixels = smaller_of(FACE_SIDE - row_in_face, run - done);
        const uint32_t page = pixel / TILE_SIDE * CHANNEL_TILES + plane / 2;
        move(page, (FACE_SIDE * face + row_in_face) * POSITION_BYTES, done, pixels);
        done += pixels;
    }
}
