// Writes cb::out to the tensor y in DRAM, one tile at a time.

void kernel_main() {
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), tensor::y().get_noc_addr(tile), get_tile_size(cb::out));
        noc_async_write_barrier();
        cb_pop_front(cb::out, 1);
    }
}
