// Writes cb::out to this core's rows of tiles of y.

void kernel_main() {
    const uint32_t first_row = argument(0);
    const uint32_t end_row = argument(1);
    const uint32_t columns = argument(2);

    for (uint32_t tile = first_row * columns; tile < end_row * columns; ++tile) {
        cb_wait_front(cb::out, 1);
        noc_async_write_page(tile, tensor::y(), get_read_ptr(cb::out));
        noc_async_writes_flushed();  // the tile has left L1, so its page may be used again
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
