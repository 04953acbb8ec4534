// Turns logits into a byte for each pixel: the class with the largest logit, and the lowest of those that tie.
//
// Only three of a tile's 32 columns matter, so the data-movement processors do the work, and treat the logits as
// integers. Both run this file, each on its own image rows and in its own buffer. SIDE is 0 for the reader and 1 for
// the writer.

#include <type_traits>

#include "../../program/stores.h"
#include "../common/tiles.h"

using Logit = std::conditional_t<ITEM_BYTES == 2, int16_t, int32_t>;  // the bits of a bf16 or a float32

constexpr uint32_t CLASSES = 3;
constexpr uint32_t SIDES = 2;
constexpr uint32_t FACE_BYTES = FACE_SIDE * FACE_SIDE * ITEM_BYTES;
constexpr uint32_t MAGNITUDE_MASK = (1u << (8 * ITEM_BYTES - 1)) - 1;

// Returns an integer that has the same order as the float with these bits. A float is a sign and a magnitude, so both
// of its zeros become 0.
FORCE_INLINE int32_t ordered(Logit bits) {
    const int32_t magnitude = bits & MAGNITUDE_MASK;
    return bits < 0 ? -magnitude : magnitude;
}

// Returns the class of one pixel.
FORCE_INLINE uint8_t class_of(const volatile tt_l1_ptr Logit* logits) {
    uint8_t best = 0;
    int32_t largest = ordered(logits[0]);
#pragma GCC unroll 2
    for (uint8_t candidate = 1; candidate < CLASSES; ++candidate) {
        const int32_t logit = ordered(logits[candidate]);
        if (logit > largest) {
            largest = logit;
            best = candidate;
        }
    }
    return best;
}

// Starts to read the left faces that hold an image row, and lays them end to end.
// A left face has the logits of 16 pixels, one pixel in each of its rows.
template <typename Tensor>
FORCE_INLINE void read_left_faces(const Tensor& logits, uint32_t row, uint32_t to) {
    const uint32_t first_face = row * WIDTH / FACE_SIDE;
    const uint32_t last_face = ((row + 1) * WIDTH - 1) / FACE_SIDE;
    for (uint32_t face = first_face; face <= last_face; ++face) {
        const uint32_t tile = face / 2;
        const uint32_t face_in_tile = face % 2 * 2;  // the left faces are 0 and 2
        const uint64_t from = logits.get_noc_addr(tile, face_in_tile * FACE_BYTES);
        noc_async_read(from, to + (face - first_face) * FACE_BYTES, FACE_BYTES);
    }
}

void kernel_main() {
    const auto logits = tensor::logits();
    const uint32_t faces = get_write_ptr(SIDE ? cb::writer_scratch : cb::reader_scratch);
    const uint32_t classes = faces + ROW_FACES * FACE_BYTES;
    for (uint32_t row = SIDE * CORES + core_index(); row < HEIGHT; row += SIDES * CORES) {
        if constexpr (READS_PLANES) {  // a page is then just what the left faces would be
            noc_async_read(logits.get_noc_addr(row), faces, WIDTH * FACE_SIDE * ITEM_BYTES);
        } else {
            read_left_faces(logits, row, faces);
        }
        noc_async_read_barrier();
        noc_async_writes_flushed();  // the last row's classes have left, so their place is free

        const uint32_t pixels_before = READS_PLANES ? 0 : row * WIDTH % FACE_SIDE;  // of the row's first face
        const auto* pixels = reinterpret_cast<const volatile tt_l1_ptr Logit*>(faces) + pixels_before * FACE_SIDE;
        auto* out = reinterpret_cast<volatile tt_l1_ptr uint8_t*>(classes);
        for (uint32_t x = 0; x < WIDTH; ++x) {
            out[x] = class_of(pixels + FACE_SIDE * x);
        }
        await_store(&out[WIDTH - 1]);
        noc_async_write(classes, tensor::classes().get_noc_addr(row), WIDTH);
    }
    noc_async_write_barrier();
}
