// Reads, for each of this core's output tiles, its value tile and then its gate tile from DRAM into cb::halves.
//
// A row of the input's tiles is TILES_PER_HALF value tiles, followed by as many gate tiles.

void kernel_main() {
    const auto x = tensor::x();
    for (uint32_t tile = core_index(); tile < OUTPUT_TILES; tile += CORES) {
        const uint32_t row = tile / TILES_PER_HALF;
        const uint32_t column = tile % TILES_PER_HALF;
        const uint32_t value_tile = row * 2 * TILES_PER_HALF + column;
        const uint32_t gate_tile = value_tile + TILES_PER_HALF;

        cb_reserve_back(cb::halves, 2);
        const uint32_t pair_address = get_write_ptr(cb::halves);
        noc_async_read(x.get_noc_addr(value_tile), pair_address, BYTES_PER_TILE);
        noc_async_read(x.get_noc_addr(gate_tile), pair_address + BYTES_PER_TILE, BYTES_PER_TILE);
        noc_async_read_barrier();
        cb_push_back(cb::halves, 2);
    }
}
