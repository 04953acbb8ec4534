// Turns uint8 image rows in DRAM into bf16 patch tiles. The reader and the writer each do so, for alternate tiles.
//
// Row p of a patch tile is the 3 x 3 window of output pixel p. It has ten columns for each of the window's three image
// rows: one spare value, whose weight is zero, and three pixels of three channels. Thanks to the spare value, every
// store is a whole word, and the last two words of one window are the first two of the next.

#pragma once

#include "../../program/stores.h"
#include "stem_work.h"

constexpr uint32_t WINDOW_ROWS = 3;
constexpr uint32_t GATHERERS = 2;  // the reader and the writer

// A segment is the part of one image row that a tile needs: a lead and a run.
constexpr uint32_t RUN_BYTES = TILE_SIDE * 2 * 3;  // 32 output pixels at stride 2, of three channels
constexpr uint32_t LEAD_BYTES = 64;                // holds the pixel to their left; DRAM reads are aligned to 64 bytes
constexpr uint32_t SEGMENT_BYTES = LEAD_BYTES + RUN_BYTES;
constexpr int32_t RUN_WORDS = RUN_BYTES / sizeof(uint32_t);

// A word of a patch tile is two bf16 values.
constexpr uint32_t FACE_ROW_WORDS = FACE_SIDE / 2;
constexpr uint32_t FACE_WORDS = FACE_SIDE * FACE_ROW_WORDS;
constexpr uint32_t WINDOW_ROW_WORDS = 5;  // the ten columns of one image row

// A table of the bf16 bits of each byte. Every byte is exact in bf16.
struct Bf16OfByte {
    static constexpr uint32_t MANTISSA_BITS = 7;
    static constexpr uint32_t MANTISSA_MASK = (1 << MANTISSA_BITS) - 1;
    static constexpr uint32_t EXPONENT_BIAS = 127;

    uint16_t bits[256] = {};

    constexpr Bf16OfByte() {
        for (uint32_t value = 1; value < 256; ++value) {
            const uint32_t exponent = 31 - __builtin_clz(value);
            const uint32_t mantissa = (value << (MANTISSA_BITS - exponent)) & MANTISSA_MASK;
            bits[value] = (EXPONENT_BIAS + exponent) << MANTISSA_BITS | mantissa;
        }
    }
};
constexpr Bf16OfByte BF16;

// Converts the two lowest bytes of a word to a word of two bf16 values.
FORCE_INLINE uint32_t two_bf16(uint32_t bytes) { return BF16.bits[bytes & 0xff] | BF16.bits[bytes >> 8 & 0xff] << 16; }

// Returns where a pixel's row of the patch tile starts, in one of the two left faces.
FORCE_INLINE volatile tt_l1_ptr uint32_t* row_of(volatile tt_l1_ptr uint32_t* tile, uint32_t pixel) {
    return tile + pixel / FACE_SIDE * 2 * FACE_WORDS + pixel % FACE_SIDE * FACE_ROW_WORDS;
}

// Returns the word with columns 2 * pair and 2 * pair + 1 of a row, counted from the row's start.
constexpr uint32_t word_of(uint32_t pair) { return pair / FACE_ROW_WORDS * FACE_WORDS + pair % FACE_ROW_WORDS; }

// Fills the ten columns of window row KY in all 32 rows of a patch tile, from the run `in`.
//
// It takes two output pixels at a time. They move on by 12 bytes, which are three whole words of the image. With the
// four bytes before those, that makes eight words of bf16: words 0 to 4 are the first pixel's, and 3 to 7 the second's.
template <uint32_t KY>
FORCE_INLINE void gather_row(const volatile tt_l1_ptr uint32_t* in, volatile tt_l1_ptr uint32_t* tile, bool at_left) {
    constexpr uint32_t SECOND_PIXEL = 3;  // its first word
    const uint32_t before = at_left ? 0 : in[-1];
    uint32_t carried[2] = {two_bf16(before), two_bf16(before >> 16)};
    for (uint32_t pixel = 0; pixel < TILE_SIDE; pixel += 2, in += 3) {
        const uint32_t first = in[0];
        const uint32_t second = in[1];
        const uint32_t third = in[2];
        const uint32_t words[8] = {
            carried[0],       carried[1],
            two_bf16(first),  two_bf16(first >> 16),
            two_bf16(second), two_bf16(second >> 16),
            two_bf16(third),  two_bf16(third >> 16),
        };
        volatile tt_l1_ptr uint32_t* out = row_of(tile, pixel);
#pragma GCC unroll 5
        for (uint32_t i = 0; i < WINDOW_ROW_WORDS; ++i) {
            const uint32_t word = word_of(WINDOW_ROW_WORDS * KY + i);
            out[word] = words[i];
            out[word + FACE_ROW_WORDS] = words[SECOND_PIXEL + i];
        }
        carried[0] = words[6];
        carried[1] = words[7];
    }
}

// Makes the patch tiles of one data-movement processor.
class Gatherer {
public:
    // The buffer `segments` is scratch space for two sets of three segments: one in use, and one on its way.
    Gatherer(uint32_t patches, uint32_t segments) : patches_(patches), segments_(get_write_ptr(segments)) {}

    // Starts to read the segments of a tile, unless it lies beyond this core's tiles.
    void fetch(uint32_t tile) const {
        if (tile >= end_) {
            return;
        }
        const uint32_t output_row = tile / TILES_PER_ROW;
        const uint32_t run_start = tile % TILES_PER_ROW * RUN_BYTES;
        const uint32_t lead = run_start ? LEAD_BYTES : 0;  // there is nothing to the left of the image
        const uint32_t first_ky = output_row ? 0 : 1;      // nor above it
        for (uint32_t ky = first_ky; ky < WINDOW_ROWS; ++ky) {
            const uint32_t image_row = 2 * output_row + ky - 1;
            const uint64_t from = tensor::image().get_noc_addr(image_row) + run_start - lead;
            noc_async_read<SEGMENT_BYTES>(from, run(tile, ky) - lead, lead + RUN_BYTES);
        }
    }

    // Turns the fetched segments into a patch tile, while those of this gatherer's next tile arrive.
    void gather(uint32_t tile) const {
        noc_async_read_barrier();
        fetch(tile + GATHERERS);
        if (tile < TILES_PER_ROW) {  // the row above the image is zero, and so is the last word of its lead
            for (int32_t word = -1; word < RUN_WORDS; ++word) {
                words(run(tile, 0))[word] = 0;
            }
        }

        cb_reserve_back(patches_, 1);
        auto* out = words(get_write_ptr(patches_));
        const bool at_left = tile % TILES_PER_ROW == 0;
        gather_row<0>(words(run(tile, 0)), out, at_left);
        gather_row<1>(words(run(tile, 1)), out, at_left);
        gather_row<2>(words(run(tile, 2)), out, at_left);
        constexpr uint32_t UNUSED_WORD = word_of(WINDOW_ROWS * WINDOW_ROW_WORDS);  // columns 30 and 31
#pragma GCC unroll 32
        for (uint32_t pixel = 0; pixel < TILE_SIDE; ++pixel) {
            row_of(out, pixel)[UNUSED_WORD] = 0;
        }
        await_store(&row_of(out, TILE_SIDE - 1)[UNUSED_WORD]);
        cb_push_back(patches_, 1);
    }

private:
    static volatile tt_l1_ptr uint32_t* words(uint32_t address) {
        return reinterpret_cast<volatile tt_l1_ptr uint32_t*>(address);
    }

    // Returns the address of a segment's run. This gatherer's tiles alternate between the two sets.
    uint32_t run(uint32_t tile, uint32_t ky) const {
        const uint32_t set = tile / GATHERERS % 2;
        return segments_ + (set * WINDOW_ROWS + ky) * SEGMENT_BYTES + LEAD_BYTES;
    }

    const uint32_t patches_;
    const uint32_t segments_;
    const uint32_t end_ = end_tile();
};
