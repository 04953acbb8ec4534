// Fills the low BYTES of L1, where the next program's circular buffers will lie, with NaN.
// It stores a few words itself, and then lets the NoC double the filled part until all is covered.

constexpr uint32_t NAN_BITS = 0xffffffff;  // in every float format
constexpr uint32_t SEED_WORDS = 16;

void kernel_main() {
    const uint32_t start = get_write_ptr(cb::all);
    auto* words = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(start);
    for (uint32_t word = 0; word < SEED_WORDS; ++word) {
        words[word] = NAN_BITS;
    }
    for (uint32_t filled = SEED_WORDS * sizeof(uint32_t); filled < BYTES; filled *= 2) {
        noc_async_write(start, get_noc_addr(start + filled), filled);
        noc_async_write_barrier();
    }
}
