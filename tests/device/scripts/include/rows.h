#pragma once

#include "api/dataflow/dataflow_buffer.h"

constexpr uint32_t BUFFER = 3;
constexpr uint32_t ROW_BYTES = get_compile_time_arg_val(0);

inline uint64_t address_of(uint32_t row) {
    return TensorAccessor(TensorAccessorArgs<1>(), get_arg_val<uint32_t>(0), ROW_BYTES).get_noc_addr(row);
}

inline void fetch(uint32_t row, DataflowBuffer& buffer) {
    noc_async_read(address_of(row), buffer.get_write_ptr(), ROW_BYTES);
#if !defined(NO_READ_BARRIER) && !defined(LATE_READ_BARRIER)
    noc_async_read_barrier();
#endif
}
