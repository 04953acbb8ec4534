// Writes a run of tiles, with one barrier for each BLOCK of them.

void kernel_main() {
    const auto y = tensor::y();
    const uint32_t tile_bytes = get_tile_size(cb::out);
    const uint32_t end = argument(2) + argument(3);
    for (uint32_t first = argument(2); first < end; first += BLOCK) {
        const uint32_t tiles = std::min<uint32_t>(BLOCK, end - first);
        cb_wait_front(cb::out, tiles);
        const uint32_t block = get_read_ptr(cb::out);
        for (uint32_t tile = 0; tile < tiles; ++tile) {
            noc_async_write(block + tile * tile_bytes, y.get_noc_addr(first + tile), tile_bytes);
        }
        noc_async_write_barrier();
        cb_pop_front(cb::out, tiles);
    }
}
