// Gathers each patch's input into cb::patch, with its halo and its border of zeros, and adds the ones for the bias.

#include "convolution_layout.h"
#include "../../program/stores.h"
#include "../common/transfers.h"

constexpr uint32_t ROW_BYTES = ROW_POSITIONS * POSITION_BYTES;
constexpr uint32_t PAIR_BYTES = PAIR_POSITIONS * POSITION_BYTES;

FORCE_INLINE void read_zeros(uint32_t to, uint32_t bytes) {
    noc_async_read<FACE_BYTES>(get_noc_addr(MEM_ZEROS_BASE), to, bytes);
}

// Returns where a plane of an input row goes, if the row's first plane goes to `row`.
constexpr uint32_t place_of(uint32_t row, uint32_t plane) { return row + plane / 2 * PAIR_BYTES + plane % 2 * FACE_BYTES; }

// Starts to read a patch's input from a map in planes.
template <uint32_t PLANES, typename Tensor>
FORCE_INLINE void gather(const Tensor& map, const Patch& patch, uint32_t to) {
    const uint32_t left_border = patch.left == 0;  // positions
    const uint32_t first_x = patch.left + left_border - 1;
    const uint32_t pixels = smaller_of(FACE_SIDE - left_border, WIDTH - first_x);
    const uint32_t start = left_border * POSITION_BYTES;
    const uint32_t end = start + pixels * POSITION_BYTES;
#pragma GCC unroll 0
    for (uint32_t row = 0; row < INPUT_ROWS; ++row, to += ROW_BYTES) {
        // Above the image this wraps around to beyond it, so one test finds both kinds of row that are all border.
        const uint32_t y = patch.top + row - 1;
#pragma GCC unroll 0
        for (uint32_t plane = 0; plane < PLANES; ++plane) {
            const uint32_t face = place_of(to, plane);
            if (y >= HEIGHT) {
                read_zeros(face, FACE_BYTES);
                continue;
            }
            const uint64_t from = map.get_noc_addr(y * PLANES + plane, first_x * POSITION_BYTES);
            noc_async_read<FACE_BYTES>(from, face + start, end - start);
            if (left_border) {
                read_zeros(face, POSITION_BYTES);
            }
            if (end < FACE_BYTES) {
                read_zeros(face + end, FACE_BYTES - end);
            }
        }
    }
}

// Returns 0 for the first row or column of the grid, 2 for its last, and 1 for the others.
constexpr uint32_t kind_of(uint32_t index, uint32_t count) { return index == 0 ? 0 : index + 1 == count ? 2 : 1; }

// The bias has two rows of weights for each of the nine kinds of place. Puts a 1 before those of each place's kind.
inline void choose_biases(const Patch& patch, uint32_t ones) {
    constexpr uint32_t TWO_ONES = 0x3f803f80;  // in bf16
    constexpr uint32_t KINDS_A_FACE = FACE_SIDE / 2;
    constexpr uint32_t FACE_WORDS = FACE_BYTES / sizeof(uint32_t);
    auto* words = reinterpret_cast<volatile tt_l1_ptr uint32_t*>(ones);
    volatile tt_l1_ptr uint32_t* word = words;
    for (uint32_t row = 0; row < PATCH_ROWS; ++row, words += 2 * FACE_WORDS) {
        const uint32_t first_kind = UPSAMPLES ? 3 * kind_of(patch.top + row, GRID_HEIGHT) : 0;
        for (uint32_t column = 0; column < STRIP; ++column) {
            const uint32_t kind = UPSAMPLES ? first_kind + kind_of(patch.left + column, GRID_WIDTH) : 0;
            word = words + kind / KINDS_A_FACE * FACE_WORDS + column * KINDS_A_FACE + kind % KINDS_A_FACE;
            *word = TWO_ONES;
        }
    }
    await_store(word);
}

void kernel_main() {
    const auto x = tensor::x();
    const auto skip = tensor::skip();
    for (uint32_t index = first_patch(); index < end_patch(); ++index) {
        const Patch patch(index);
        cb_reserve_back(cb::patch, PATCH_POSITIONS);
        const uint32_t start = get_write_ptr(cb::patch);
        gather<2 * MAP_PAIRS>(x, patch, start);
        if constexpr (SKIP_PAIRS > 0) {
            gather<2 * SKIP_PAIRS>(skip, patch, start + FIRST_SKIP_POSITION * POSITION_BYTES);
        }

        // Only an upsampling's bias depends on the place. Any other's ones last from the first use of each half.
        const bool needs_ones = UPSAMPLES || index < first_patch() + 2;
        const uint32_t ones = start + FIRST_ONES_POSITION * POSITION_BYTES;
        if (needs_ones) {
            fill_with_zeros(ones, PATCH_ROWS * ROW_BYTES);
        }
        noc_async_read_barrier();
        if (needs_ones) {
            choose_biases(patch, ones);
        }
        cb_push_back(cb::patch, PATCH_POSITIONS);
    }
}
