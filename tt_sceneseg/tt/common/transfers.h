// Small transfers that several data-movement kernels need.

#pragma once

// A read, so it lands only at the next read barrier.
inline void fill_with_zeros(uint32_t to, uint32_t bytes) {
    for (uint32_t done = 0; done < bytes; done += MEM_ZEROS_SIZE) {
        const uint32_t left = bytes - done;
        noc_async_read(get_noc_addr(MEM_ZEROS_BASE), to + done, left < MEM_ZEROS_SIZE ? left : MEM_ZEROS_SIZE);
    }
}

inline volatile tt_l1_ptr uint32_t* semaphore(uint32_t index) {
    return reinterpret_cast<volatile tt_l1_ptr uint32_t*>(get_semaphore(index));
}

// The rectangle between two of the program's cores, in the direction of this processor's NoC.
inline uint64_t rectangle(uint32_t top_left, uint32_t bottom_right) {
    const uint32_t first = noc_index == 0 ? top_left : bottom_right, last = top_left + bottom_right - first;
    return get_noc_multicast_addr(CORE_X[first], CORE_Y[first], CORE_X[last], CORE_Y[last], 0);
}

// Of a float32 tile. Four rows of a face are two of the vector unit's vectors.
constexpr uint32_t FLOAT_ROW_BYTES = 64, FLOAT_FACE_BYTES = 16 * FLOAT_ROW_BYTES, VECTOR_PAIR_BYTES = 4 * FLOAT_ROW_BYTES;
