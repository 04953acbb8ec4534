#include "api/dataflow/dataflow_api.h"
#include "rows.h"

void kernel_main() {
    DataflowBuffer buffer(BUFFER);
    for (uint32_t row = get_arg_val<uint32_t>(1); row < get_arg_val<uint32_t>(2); row += 2) {
        buffer.wait_front(1);
        noc_async_write(buffer.get_read_ptr(), address_of(row), ROW_BYTES);
        noc_async_write_barrier();
        buffer.pop_front(1);
    }
#ifdef WAIT_FOR_ONE_MORE
    buffer.wait_front(1);
#endif
}
