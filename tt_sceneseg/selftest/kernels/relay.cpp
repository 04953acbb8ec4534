// Core 0 reads each tile, negates it by hand and sends it to core 1, which writes them all out.

void kernel_main() {
    const uint32_t scratch = get_write_ptr(cb::in), inbox = get_write_ptr(cb::inbox), flag = get_semaphore(0);
    const uint64_t other = get_noc_addr(CORE_X[1], CORE_Y[1], 0);
    if (core_index() == 0) {
        for (uint32_t tile = 0; tile < TILES; ++tile) {
            noc_async_read(tensor::x().get_noc_addr(tile), scratch, BYTES);
            noc_async_read_barrier();
            for (uint32_t word = 0; word < BYTES / 4; ++word) {
                reinterpret_cast<volatile tt_l1_ptr uint32_t*>(scratch)[word] ^= 0x80008000;
            }
            noc_async_write(scratch, other + inbox + tile * BYTES, BYTES);
            if (tile + 1 < TILES) noc_async_writes_flushed();
        }
        noc_async_write_barrier();
        noc_semaphore_inc(other + flag, 1);
        noc_async_full_barrier();
    } else {
        noc_semaphore_wait(reinterpret_cast<volatile tt_l1_ptr uint32_t*>(flag), 1);
        for (uint32_t tile = 0; tile < TILES; ++tile) {
            noc_async_write(inbox + tile * BYTES, tensor::y().get_noc_addr(tile), BYTES);
        }
        noc_async_write_barrier(noc_index);
    }
}
