// Gathers each page of the planes from a tiled map. Both data-movement processors run this, each on its own pages.

#include "planes.h"
#include "../common/transfers.h"

constexpr uint32_t SIDES = 2;
constexpr uint32_t PLANES = divide_up(CHANNELS, FACE_SIDE);  // of the tiled map
constexpr uint32_t CHANNEL_TILES = divide_up(CHANNELS, TILE_SIDE);
constexpr uint32_t POSITION_BYTES = FACE_SIDE * ITEM_BYTES;
constexpr uint32_t PAGE_PIXELS = WIDTH / STEP;

void kernel_main() {
    const auto x = tensor::x();
    const uint32_t scratch = get_write_ptr(SIDE ? cb::writer_scratch : cb::reader_scratch);
    for (uint32_t page = SIDE * CORES + core_index(); page < PAGES; page += SIDES * CORES) {
        // A row's pages go through the rows of a square, then through its columns, and then through the planes.
        const uint32_t plane = page % PLANES;
        const uint32_t column_in_square = page / PLANES % STEP;
        const uint32_t y = page / PLANES / STEP;
        const uint32_t first_pixel = y * WIDTH + column_in_square;
        const uint32_t real_bytes = smaller_of(CHANNELS - plane * FACE_SIDE, FACE_SIDE) * ITEM_BYTES;

        noc_async_writes_flushed();  // the last page has left, so its place is free
        if (real_bytes < POSITION_BYTES) {  // the rest of such a face is padding, which may hold anything
            fill_with_zeros(scratch, PAGE_PIXELS * POSITION_BYTES);
            noc_async_read_barrier();
        }
        // Pixels move one by one if they are not neighbours, or not whole.
        const uint32_t run = STEP == 1 && real_bytes == POSITION_BYTES ? PAGE_PIXELS : 1;
        for (uint32_t position = 0; position < PAGE_PIXELS; position += run) {
            const auto read = [&](uint32_t tile, uint32_t offset, uint32_t done, uint32_t pixels) {
                const uint32_t to = scratch + (position + done) * POSITION_BYTES;
                noc_async_read<FLOAT_FACE_BYTES>(x.get_noc_addr(tile, offset), to, pixels * real_bytes);
            };
            for_each_piece<CHANNEL_TILES, POSITION_BYTES>(plane, first_pixel + position * STEP, run, read);
        }
        noc_async_read_barrier();
        noc_async_write(scratch, tensor::y().get_noc_addr(page), PAGE_PIXELS * POSITION_BYTES);
    }
    noc_async_write_barrier();
}
