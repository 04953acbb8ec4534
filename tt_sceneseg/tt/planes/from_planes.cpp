// Scatters each page of the planes into a tiled map. Both data-movement processors run this, each on its own pages.

#include "planes.h"

constexpr uint32_t SIDES = 2;
constexpr uint32_t PLANES = divide_up(CHANNELS, FACE_SIDE);
constexpr uint32_t CHANNEL_TILES = divide_up(CHANNELS, TILE_SIDE);
constexpr uint32_t POSITION_BYTES = FACE_SIDE * ITEM_BYTES;

void kernel_main() {
    const auto y = tensor::y();
    const uint32_t scratch = get_write_ptr(SIDE ? cb::writer_scratch : cb::reader_scratch);
    for (uint32_t page = SIDE * CORES + core_index(); page < PAGES; page += SIDES * CORES) {
        noc_async_writes_flushed();  // the last page has left, so its place is free
        noc_async_read(tensor::x().get_noc_addr(page), scratch, WIDTH * POSITION_BYTES);
        noc_async_read_barrier();
        const auto write = [&](uint32_t tile, uint32_t offset, uint32_t done, uint32_t pixels) {
            noc_async_write(scratch + done * POSITION_BYTES, y.get_noc_addr(tile, offset), pixels * POSITION_BYTES);
        };
        for_each_piece<CHANNEL_TILES, POSITION_BYTES>(page % PLANES, page / PLANES * WIDTH, WIDTH, write);
    }
    noc_async_write_barrier();
}
