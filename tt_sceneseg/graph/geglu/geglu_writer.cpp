// Writes this core's output tiles from cb::out to DRAM.

void kernel_main() {
    const auto y = tensor::y();
    for (uint32_t tile = core_index(); tile < OUTPUT_TILES; tile += CORES) {
        cb_wait_front(cb::out, 1);
        noc_async_write(get_read_ptr(cb::out), y.get_noc_addr(tile), BYTES_PER_TILE);
        noc_async_writes_flushed();  // The tile has left L1, so its place may be used again.
        cb_pop_front(cb::out, 1);
    }
    noc_async_write_barrier();  // Every tile has arrived.
}
