// Tiled logits -> a byte for each pixel: the class with the largest logit, and the lowest of those that tie.
//
// Only three of a tile's 32 columns matter, so the data-movement processors compare them as integers. Both run this,
// each on its own image rows and in its own buffer: SIDE is 0 for the reader and 1 for the writer.

#include <type_traits>

using Logit = std::conditional_t<ITEM_BYTES == 2, int16_t, int32_t>;
constexpr uint32_t FACE_BYTES = 256 * ITEM_BYTES, CLASSES = 3;

// A float is a sign and a magnitude. This has the same order, and both zeros are 0.
FORCE_INLINE int32_t ordered(Logit bits) {
    const int32_t magnitude = bits & ((1u << (8 * ITEM_BYTES - 1)) - 1);
    return bits < 0 ? -magnitude : magnitude;
}

FORCE_INLINE uint8_t class_of(const volatile tt_l1_ptr Logit* logits) {
    uint8_t best = 0;
    int32_t largest = ordered(logits[0]);
#pragma GCC unroll 2
    for (uint8_t next = 1; next < CLASSES; ++next) {
        if (const int32_t logit = ordered(logits[next]); logit > largest) {
            largest = logit, best = next;
        }
    }
    return best;
}

void kernel_main() {
    const auto logits = tensor::logits();
    const uint32_t faces = get_write_ptr(SIDE ? cb::writer_scratch : cb::reader_scratch);
    const uint32_t classes = faces + ROW_FACES * FACE_BYTES;
    for (uint32_t row = SIDE * CORES + core_index(); row < HEIGHT; row += 2 * CORES) {
        // A left face is 16 pixels. Laid end to end, these have a pixel in each row.
        const uint32_t first_face = row * WIDTH / 16, last_face = ((row + 1) * WIDTH - 1) / 16;
        for (uint32_t face = first_face; face <= last_face; ++face) {
            const uint64_t from = logits.get_noc_addr(face / 2, face % 2 * 2 * FACE_BYTES);
            noc_async_read(from, faces + (face - first_face) * FACE_BYTES, FACE_BYTES);
        }
        noc_async_read_barrier();
        noc_async_writes_flushed();
        const auto* pixels = reinterpret_cast<const volatile tt_l1_ptr Logit*>(faces) + row * WIDTH % 16 * 16;
        for (uint32_t x = 0; x < WIDTH; ++x) {
            reinterpret_cast<volatile tt_l1_ptr uint8_t*>(classes)[x] = class_of(pixels + 16 * x);
        }
        noc_async_write(classes, tensor::classes().get_noc_addr(row), WIDTH);
    }
    noc_async_write_barrier();
}
