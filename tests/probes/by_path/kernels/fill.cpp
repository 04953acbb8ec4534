// Writes a row of 16 equal values.

#include "api/dataflow/dataflow_api.h"
#include "fill.h"

void kernel_main() {
    constexpr auto layout = TensorAccessorArgs<0>();
    const auto y = TensorAccessor(layout, get_arg_val<uint32_t>(0), 64);
    cb_reserve_back(0, 1);
    volatile float* row = reinterpret_cast<volatile float*>(get_write_ptr(0));
    for (uint32_t column = 0; column < 16; ++column) {
        row[column] = VALUE + 0;
    }
    (void)row[15];  // the stores have landed once the last is read back
    noc_async_write(get_write_ptr(0), y.get_noc_addr(0), 64);
    noc_async_write_barrier();
}
