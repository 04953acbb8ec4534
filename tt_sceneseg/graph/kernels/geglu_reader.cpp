// DRAM -> cb::halves: for each of this core's output tiles, its value tile and then its gate tile.

void kernel_main() {
    const auto x = tensor::x();
    for (uint32_t tile = core_index(); tile < TILES; tile += CORES) {
        const uint32_t value = tile / HALF_TILES * 2 * HALF_TILES + tile % HALF_TILES;
        cb_reserve_back(cb::halves, 2);
        noc_async_read(x.get_noc_addr(value), get_write_ptr(cb::halves), 4096);
        noc_async_read(x.get_noc_addr(value + HALF_TILES), get_write_ptr(cb::halves) + 4096, 4096);
        noc_async_read_barrier();
        cb_push_back(cb::halves, 2);
    }
}
