// Writes the tiles of cb::out, with one barrier for each BLOCK of them.

void kernel_main() {
    const auto y = tensor::y();
    for (uint32_t first = 0; first < TILES; first += BLOCK) {
        cb_wait_front(cb::out, BLOCK);
        for (uint32_t tile = 0; tile < BLOCK; ++tile) {
            noc_async_write_page(first + tile, y, get_read_ptr(cb::out) + tile * get_tile_size(cb::out));
        }
        noc_async_write_barrier();
        cb_pop_front(cb::out, BLOCK);
    }
}
