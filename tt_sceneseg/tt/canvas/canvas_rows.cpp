// A canvas with one 3-byte page for each pixel -> one page for each image row. The cores take the rows in turn.

constexpr uint32_t STICK_BYTES = 64;  // a DRAM read must land on this alignment

void kernel_main() {
    const auto canvas = tensor::canvas();
    const uint32_t sticks = get_write_ptr(cb::sticks), packed = get_write_ptr(cb::packed);
    for (uint32_t row = core_index(); row < HEIGHT; row += CORES) {
        for (uint32_t pixel = 0; pixel < WIDTH; ++pixel) {
            noc_async_read(canvas.get_noc_addr(row * WIDTH + pixel), sticks + pixel * STICK_BYTES, 4);
        }
        noc_async_read_barrier();
        const auto* in = reinterpret_cast<volatile tt_l1_ptr uint8_t*>(sticks);
        auto* out = reinterpret_cast<volatile tt_l1_ptr uint8_t*>(packed);
        for (uint32_t pixel = 0; pixel < WIDTH; ++pixel, in += STICK_BYTES, out += 3) {
            out[0] = in[0];
            out[1] = in[1];
            out[2] = in[2];
        }
        noc_async_write(packed, tensor::rows().get_noc_addr(row), 3 * WIDTH);
        noc_async_write_barrier();
    }
}
