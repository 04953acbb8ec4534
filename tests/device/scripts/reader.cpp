#include "api/dataflow/dataflow_api.h"
#include "rows.h"

void kernel_main() {
    DataflowBuffer buffer(BUFFER);
    for (uint32_t row = get_arg_val<uint32_t>(1); row < get_arg_val<uint32_t>(2); row += 2) {
        buffer.reserve_back(1);
        fetch(row, buffer);
        auto* words = reinterpret_cast<volatile uint32_t*>(buffer.get_write_ptr());
        for (uint32_t word = 0; word < ROW_BYTES / 4; ++word) {
            words[word] = 2 * words[word];
        }
#ifdef LATE_READ_BARRIER
        noc_async_read_barrier();
#endif
        buffer.push_back(1);
    }
}
