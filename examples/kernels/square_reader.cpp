// Reads the tensor x from DRAM into cb::in, one tile at a time.

void kernel_main() {
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_reserve_back(cb::in, 1);
        noc_async_read(tensor::x().get_noc_addr(tile), get_write_ptr(cb::in), get_tile_size(cb::in));
        noc_async_read_barrier();
        cb_push_back(cb::in, 1);
    }
}
