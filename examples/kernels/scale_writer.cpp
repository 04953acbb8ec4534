// cb::out -> DRAM.

void kernel_main() {
    const uint32_t first_row = argument(0), end_row = argument(1), columns = argument(2);
    for (uint32_t tile = first_row * columns; tile < end_row * columns; ++tile) {
        cb_wait_front(cb::out, 1);
        noc_async_write_page(tile, tensor::y(), get_read_ptr(cb::out));
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
