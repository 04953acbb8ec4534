// uint8 image rows in DRAM -> bf16 patch tiles. The reader and the writer each run one of these, on alternate tiles.
//
// Row p of a patch tile is output pixel p. It has ten columns for each of the three image rows: one spare value,
// whose weight is zero, and three pixels of three channels. With the spare one, every store is a whole word, and the
// last two words of a pixel are the first two of the next.

#include "stem_work.h"

constexpr uint32_t RUN_BYTES = 32 * 6;  // 32 output pixels at stride 2
constexpr uint32_t LEAD_BYTES = 64;     // holds the pixel to their left; DRAM reads are aligned to 64 bytes
constexpr uint32_t SEGMENT_BYTES = LEAD_BYTES + RUN_BYTES;

struct Bf16OfByte {
    uint16_t bits[256] = {};
    constexpr Bf16OfByte() {
        for (uint32_t value = 1; value < 256; ++value) {
            const uint32_t exponent = 31 - __builtin_clz(value);
            bits[value] = (127 + exponent) << 7 | (value << (7 - exponent) & 0x7f);
        }
    }
};
constexpr Bf16OfByte BF16;

FORCE_INLINE uint32_t two_bf16(uint32_t bytes) { return BF16.bits[bytes & 0xff] | BF16.bits[bytes >> 8 & 0xff] << 16; }

// The word with columns 2 * pair and 2 * pair + 1 of a row, counted from the row's start in the left face.
constexpr uint32_t word_of(uint32_t pair) { return pair / 8 * 128 + pair % 8; }

template <uint32_t KY>
FORCE_INLINE void gather_row(const volatile tt_l1_ptr uint32_t* in, volatile tt_l1_ptr uint32_t* tile, bool at_left) {
    const uint32_t before = at_left ? 0 : in[-1];
    uint32_t shared[2] = {two_bf16(before), two_bf16(before >> 16)};
    for (uint32_t pixel = 0; pixel < 32; pixel += 2, in += 3) {
        const uint32_t a = in[0], b = in[1], c = in[2];
        const uint32_t words[8] = {
            shared[0], shared[1], two_bf16(a), two_bf16(a >> 16), two_bf16(b), two_bf16(b >> 16), two_bf16(c), two_bf16(c >> 16)};
        volatile tt_l1_ptr uint32_t* out = tile + pixel / 16 * 256 + pixel % 16 * 8;
#pragma GCC unroll 5
        for (uint32_t i = 0; i < 5; ++i) {
            out[word_of(5 * KY + i)] = words[i];
            out[word_of(5 * KY + i) + 8] = words[3 + i];
        }
        shared[0] = words[6];
        shared[1] = words[7];
    }
}

class Gatherer {
public:
    // `segments` is scratch space for two sets of three row segments: one in use, and one on its way.
    Gatherer(uint32_t patches, uint32_t segments) : patches_(patches), segments_(get_write_ptr(segments)) {}

    void fetch(uint32_t tile) const {
        if (tile >= end_) {
            return;
        }
        const uint32_t row = tile / TILES_PER_ROW, left = tile % TILES_PER_ROW * RUN_BYTES;
        const uint32_t lead = left ? LEAD_BYTES : 0;
        for (uint32_t ky = row ? 0 : 1; ky < 3; ++ky) {
            const uint64_t from = tensor::image().get_noc_addr(2 * row + ky - 1) + left - lead;
            noc_async_read<SEGMENT_BYTES>(from, run(tile, ky) - lead, lead + RUN_BYTES);
        }
    }

    // Turns the fetched rows into a patch tile, while those of this gatherer's next tile arrive.
    void gather(uint32_t tile) const {
        noc_async_read_barrier();
        fetch(tile + 2);
        if (tile < TILES_PER_ROW) {  // the row above the image
            for (int32_t word = -1; word < int32_t(RUN_BYTES / 4); ++word) {
                words(run(tile, 0))[word] = 0;
            }
        }
        cb_reserve_back(patches_, 1);
        auto* out = words(get_write_ptr(patches_));
        const bool at_left = tile % TILES_PER_ROW == 0;
        gather_row<0>(words(run(tile, 0)), out, at_left);
        gather_row<1>(words(run(tile, 1)), out, at_left);
        gather_row<2>(words(run(tile, 2)), out, at_left);
#pragma GCC unroll 32
        for (uint32_t pixel = 0; pixel < 32; ++pixel) {  // columns 30 and 31
            out[pixel / 16 * 256 + pixel % 16 * 8 + word_of(15)] = 0;
        }
        cb_push_back(patches_, 1);
    }

private:
    static volatile tt_l1_ptr uint32_t* words(uint32_t address) {
        return reinterpret_cast<volatile tt_l1_ptr uint32_t*>(address);
    }
    uint32_t run(uint32_t tile, uint32_t ky) const { return segments_ + (tile / 2 % 2 * 3 + ky) * SEGMENT_BYTES + LEAD_BYTES; }

    const uint32_t patches_, segments_, end_ = end_tile();
};
