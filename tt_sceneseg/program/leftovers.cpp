// Computes nothing, and leaves a value of ours in all that a compute kernel's init calls have to set.
// It touches only what some init call sets. What they all take for granted stays as it is: that the destination
// registers are clear, that every lane is enabled, and that vector register 11 holds -1.

#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"

// The circular buffers, as in leftovers.py. Only their formats are used.
constexpr uint32_t FLOAT32 = 0;
constexpr uint32_t BFLOAT16 = 1;
constexpr uint32_t BFLOAT8 = 2;

constexpr uint32_t REPLAY_SLOTS = 32;
constexpr uint32_t FLOAT32_ROWS = 512;      // of the destination registers
constexpr uint32_t STORE_FLOAT32 = 3;       // a mode of SFPSTORE
constexpr uint32_t BFLOAT16_IMMEDIATE = 0;  // a mode of SFPLOADI
constexpr uint32_t ODD_VALUE = 0x4053;      // 3.297 in bfloat16, which no function has for a constant
constexpr uint32_t STORE_ONES = TT_OP_SFPSTORE(p_sfpu::LCONST_1, 0, ADDR_MOD_7, 0);

// Makes this thread's macro-op one instruction. These bounds are valid for both of the macro-op's templates.
inline void leave_macro_op(uint32_t instruction) {
    ckernel_template macro_op(1, 1, instruction);
    macro_op.set_start_op(instruction);
    macro_op.set_end_op(instruction);
    macro_op.program();
}

inline void leave_empty_replay_buffer() {
    load_replay_buf(0, REPLAY_SLOTS, [] {
#pragma GCC unroll REPLAY_SLOTS
        for (uint32_t slot = 0; slot < REPLAY_SLOTS; ++slot) {
            TTI_NOP;
        }
    });
}

#ifdef TRISC_MATH
// Clearing the destination registers only sets a flag on each row. A kernel that skips an unpack finds the old values.
inline void zero_destination_registers() {
    math::reset_counters(p_setrwc::SET_ABD_F);
    addr_mod_t{}.set(ADDR_MOD_7);
#pragma GCC unroll 0
    for (uint32_t row = 0; row < FLOAT32_ROWS; row += 2) {
        TT_SFPSTORE(p_sfpu::LCONST_0, STORE_FLOAT32, ADDR_MOD_7, row);
    }
    TTI_STALLWAIT(p_stall::STALL_MATH, p_stall::WAIT_SFPU);
    TTI_ZEROACC(p_zeroacc::CLR_ALL, 0, 0, ADDR_MOD_7, 0);
}
#endif

// Makes each of these address modifiers move on by ROWS in the destination registers.
template <int16_t ROWS, uint8_t... MODIFIERS>
inline void leave_address_modifiers() {
    (addr_mod_t{.dest = {.incr = ROWS}}.set(MODIFIERS), ...);
}

// Fills the vector registers that hold a function's look-up table, and the three programmable constants.
template <uint32_t VALUE>
inline void leave_vector_registers() {
#pragma GCC unroll 8
    for (uint32_t index = p_sfpu::LREG0; index <= p_sfpu::LREG7; ++index) {
        TTI_SFPLOADI(index, BFLOAT16_IMMEDIATE, VALUE);
    }
    TTI_SFPCONFIG(0, p_sfpu::LREG12, 0);  // each of these copies register 0
    TTI_SFPCONFIG(0, p_sfpu::LREG13, 0);
    TTI_SFPCONFIG(0, p_sfpu::LREG14, 0);
}

template <uint32_t INSTRUCTION, int16_t ROWS, uint32_t VALUE>
inline void leave() {
    MATH(zero_destination_registers());
    leave_empty_replay_buffer();
    UNPACK(leave_macro_op(INSTRUCTION));
    MATH(leave_macro_op(INSTRUCTION));
    MATH((leave_address_modifiers<ROWS, 0, 1, 2, 3, 4, 5, 6, 7>()));
    MATH(leave_vector_registers<VALUE>());
    PACK((leave_address_modifiers<ROWS, 6, 7>()));  // for a vector function that runs on the packer's thread
}

void kernel_main() {
    const uint32_t is_hostile = get_common_arg_val<uint32_t>(0);
    const uint32_t next_is_all_float32 = get_common_arg_val<uint32_t>(1);
    if (is_hostile) {
        compute_kernel_hw_startup(BFLOAT8, BFLOAT8, BFLOAT8);
        leave<STORE_ONES, 2, ODD_VALUE>();
        disable_fp32_dest_acc();
    } else {
        // Of all formats, ttsim unpacks only float32 both for the matrix unit and to the destination registers.
        // It also refuses a maximum whose second operand does not read as 1.
        compute_kernel_hw_startup(FLOAT32, next_is_all_float32 ? FLOAT32 : BFLOAT16, BFLOAT16);
        leave<TT_OP_NOP, 0, 0>();
    }
}
