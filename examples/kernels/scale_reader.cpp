// Reads the whole gate into cb::gate, and then this core's rows of tiles of x into cb::in.

void kernel_main() {
    const uint32_t first_row = argument(0);
    const uint32_t end_row = argument(1);
    const uint32_t columns = argument(2);

    cb_reserve_back(cb::gate, columns);
    for (uint32_t column = 0; column < columns; ++column) {
        const uint32_t address = get_write_ptr(cb::gate) + column * get_tile_size(cb::gate);
        noc_async_read_page(column, tensor::gate(), address);
    }
    noc_async_read_barrier();
    cb_push_back(cb::gate, columns);

    for (uint32_t tile = first_row * columns; tile < end_row * columns; ++tile) {
        cb_reserve_back(cb::in, 1);
        noc_async_read_page(tile, tensor::x(), get_write_ptr(cb::in));
        noc_async_read_barrier();
        cb_push_back(cb::in, 1);
    }
}
