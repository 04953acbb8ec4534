// Fills the low part of L1, where the next program's circular buffers will lie, with NaN in every float format.

void kernel_main() {
    const uint32_t start = get_write_ptr(cb::all);
    for (uint32_t word = 0; word < 16; ++word) {
        reinterpret_cast<volatile tt_l1_ptr uint32_t*>(start)[word] = 0xffffffff;
    }
    for (uint32_t filled = 64; filled < BYTES; filled *= 2) {
        noc_async_write(start, get_noc_addr(start + filled), filled);
        noc_async_write_barrier();
    }
}
