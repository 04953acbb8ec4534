// Stores the core's wall clock in page argument(0) of `stamps`.

void kernel_main() {
    const uint32_t scratch = get_write_ptr(cb::scratch);
    *reinterpret_cast<volatile tt_l1_ptr uint32_t*>(scratch) = reg_read(RISCV_DEBUG_REG_WALL_CLOCK_L);
    noc_async_write(scratch, tensor::stamps().get_noc_addr(argument(0)), 64);
    noc_async_write_barrier();
}
