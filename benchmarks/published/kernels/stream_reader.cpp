// Reads a run of tiles, with one barrier for each BLOCK of them.

void kernel_main() {
    const auto x = tensor::x();
    const uint32_t tile_bytes = get_tile_size(cb::in);
    const uint32_t end = argument(0) + argument(1);
    for (uint32_t first = argument(0); first < end; first += BLOCK) {
        cb_reserve_back(cb::in, BLOCK);
        const uint32_t block = get_write_ptr(cb::in);
        for (uint32_t tile = 0; tile < BLOCK; ++tile) {
            noc_async_read(x.get_noc_addr(first + tile), block + tile * tile_bytes, tile_bytes);
        }
        noc_async_read_barrier();
        cb_push_back(cb::in, BLOCK);
    }
}
