// cb::out -> DRAM.

void kernel_main() {
    const auto y = tensor::y();
    for (uint32_t tile = core_index(); tile < TILES; tile += CORES) {
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), y.get_noc_addr(tile), 4096);
        noc_async_writes_flushed();
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();
}
