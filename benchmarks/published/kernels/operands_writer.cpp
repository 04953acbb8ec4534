// Writes three of the tiles that a core has got.

void kernel_main() {
    const auto y = tensor::y();
    const uint32_t first = 3 * core_index();
    cb_wait_front(cb::a, A_TILES);
    cb_wait_front(cb::b, B_TILES);
    noc_async_write_page(first, y, get_read_ptr(cb::a));
    noc_async_write_page(first + 1, y, get_read_ptr(cb::b));
    noc_async_write_page(first + 2, y, get_read_ptr(cb::b) + (B_TILES - 1) * get_tile_size(cb::b));
    noc_async_write_barrier();
}
