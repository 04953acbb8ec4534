// Goes before an inspected compute kernel, and replaces its processors' low-level calls with ones that
// record themselves. The whole compute API is included after this, and so is built on the watched calls.
//
// A compute kernel is compiled three times, once for each of its processors, and each takes one of the headers below.

#include "sites.h"

// An instruction that is given as a word has no name for the assembler to see. So it is counted by its word.
#undef INSTRUCTION_WORD
#define INSTRUCTION_WORD(word) \
    asm volatile inline(".ifdef .L_counting_cycles\n count_word %0\n .endif\n .ttinsn %0" : : "n"((word)))

#include "api/compute/common_globals.h"

#if defined(TRISC_UNPACK)
#include "unpacker_calls.h"
#elif defined(TRISC_MATH)
#include "math_calls.h"
#else
#include "packer_calls.h"
#endif
