// Reads the tiles into cb::in, with one barrier for each BLOCK of them.

void kernel_main() {
    const auto x = tensor::x();
    for (uint32_t first = 0; first < TILES; first += BLOCK) {
        cb_reserve_back(cb::in, BLOCK);
        for (uint32_t tile = 0; tile < BLOCK; ++tile) {
            noc_async_read_page(first + tile, x, get_write_ptr(cb::in) + tile * get_tile_size(cb::in));
        }
        noc_async_read_barrier();
        cb_push_back(cb::in, BLOCK);
    }
}
