# Makes a processor count its own cycles, in the register tp, which no kernel uses.
#
# No simulator has a clock that runs as a card's does, and the compiler decides what a line of vector code becomes. So
# the counting is done by the assembler, after the compiler: each instruction's name becomes a macro, which adds the
# instruction's cycles to tp and then assembles the instruction. That works for any code, whoever wrote it.
#
# tp holds twice the cycles. cycles.h reads it. Its lowest bit marks vector code, and only the vector unit's stores set
# that: all vector code has one, and the kernel stays shorter.
# The variables start with .L, so that they cannot clash with a name of the kernel.
# The cycles are those of Tenstorrent's ISA documentation for Blackhole, in VectorUnit.md and BabyRISCV/README.md.

.ifndef .L_counting_cycles
.set .L_counting_cycles, 1
.set .L_is_in_a_hook, 0  # from a NOT_COUNTED of cycles.h to the next return

# These are `addi` and `ori`, written so that they are not counted themselves.
.macro count_cycles cycles, is_vector=0
    .if !.L_is_in_a_hook
        .insn i OP_IMM, 0, tp, tp, 2 * (\cycles)
    .endif
    .if \is_vector
        .insn i OP_IMM, 6, tp, tp, 1
    .endif
.endm

# Has the macro `cost` see the operands of each instruction of this name.
.macro count_by cost, name
    .macro \name operands:vararg
        \cost \operands
        .purgem \name
        \name \operands
        count_by \cost, \name
    .endm
.endm

# Gives these instructions of the RISC-V itself a fixed cost.
.macro scalar_instructions cycles, names:vararg
    .macro scalar_of_\cycles operands:vararg
        count_cycles \cycles
    .endm
    .irp name, \names
        count_by scalar_of_\cycles, \name
    .endr
.endm

scalar_instructions 1, add, addi, sub, neg, and, andi, or, ori, xor, xori, not, li, lui, mv, nop, sll, slli, srl, srli, sra, srai, slt, slti, sltu, sltiu, sgt, sgtu, seqz, snez, sh1add, sh2add, sh3add, andn, orn, min, minu, max, maxu, clz, ctz, sext.b, sext.h, zext.h, sb, sh, sw, j, beq, bne, blt, bltu, bge, bgeu, bgt, bgtu, ble, bleu, beqz, bnez, bltz, bgez, bgtz, blez
# A load takes 2 cycles from the processor's own memory and 8 from L1, but other instructions may run meanwhile.
scalar_instructions 2, lb, lbu, lh, lhu, lw, mul, mulh, mulhu, mulhsu, call, jr, jalr
scalar_instructions 20, div, divu, rem, remu

.macro leave_function operands:vararg
    count_cycles 2
    .set .L_is_in_a_hook, 0
.endm
count_by leave_function, ret
count_by leave_function, tail

# The replay buffer. Each of its slots has the cycles of the instruction that was last recorded there in the text.

.set .L_to_record, 0    # how many further instructions are
.set .L_next_slot, 0
.set .L_runs_too, 0     # whether they run as they are recorded

.macro for_each_slot step
    .irp slot, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
        \step \slot
    .endr
.endm

.macro clear_slot slot
    .set .L_cycles_in_\slot, 1
    .set .L_is_vector_in_\slot, 0
.endm
for_each_slot clear_slot

.macro record_in_slot slot
    .if \slot == .L_next_slot
        .set .L_cycles_in_\slot, .L_issued_cycles
        .set .L_is_vector_in_\slot, .L_issued_is_vector
    .endif
.endm

.macro replay_slot slot
    .if (\slot - .L_replayed_first + 32) % 32 < .L_replayed_count
        .set .L_replayed_cycles, .L_replayed_cycles + .L_cycles_in_\slot
        .set .L_replayed_is_vector, .L_replayed_is_vector | .L_is_vector_in_\slot
    .endif
.endm

.macro replay_instruction first, count, runs, records
    .if \records
        count_cycles 1
        .set .L_to_record, \count
        .set .L_next_slot, \first
        .set .L_runs_too, \runs
    .else
        .set .L_replayed_first, \first
        .set .L_replayed_count, \count
        .set .L_replayed_cycles, 0
        .set .L_replayed_is_vector, 0
        for_each_slot replay_slot
        count_cycles .L_replayed_cycles, .L_replayed_is_vector
    .endif
.endm

# Counts an instruction of the Tensix coprocessor, which may be being recorded.
.macro issue cycles, is_vector
    .set .L_issued_cycles, \cycles
    .set .L_issued_is_vector, \is_vector
    .if .L_to_record == 0 || .L_runs_too
        count_cycles .L_issued_cycles, .L_issued_is_vector
    .else
        count_cycles 1
    .endif
    .if .L_to_record
        for_each_slot record_in_slot
        .set .L_next_slot, (.L_next_slot + 1) % 32
        .set .L_to_record, .L_to_record - 1
    .endif
.endm

# The vector unit starts an instruction in each cycle. A multiply-add takes two, so the next one waits a cycle if it
# needs the result. To see that, each register's name gets a value that no other operand has.

.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
    .set L\number, 0x1000000 + \number
.endr
.set .L_NO_REGISTER, 0x2000000
.set .L_unfinished_register, .L_NO_REGISTER

.macro issue_to_vector_unit cycles, stores, unfinished, operands:vararg
    .set .L_must_wait, 0
    .irp operand, 0, \operands
        .ifnb \operand
            .if \operand == .L_unfinished_register
                .set .L_must_wait, 1
            .endif
        .endif
    .endr
    issue \cycles+.L_must_wait, \stores
    .set .L_unfinished_register, \unfinished
.endm

.macro quick_vector_instruction operands:vararg
    issue_to_vector_unit 1, 0, .L_NO_REGISTER, \operands
.endm

.macro vector_store operands:vararg
    issue_to_vector_unit 1, 1, .L_NO_REGISTER, \operands
.endm
count_by vector_store, SFPSTORE

.macro multiply_add result, operands:vararg
    issue_to_vector_unit 1, 0, \result, \result, \operands
.endm

.macro two_cycle_vector_instruction operands:vararg
    issue_to_vector_unit 2, 0, .L_NO_REGISTER, \operands
.endm

.macro other_tensix_instruction operands:vararg
    issue 1, 0
    .set .L_unfinished_register, .L_NO_REGISTER
.endm

.irp name, SFPABS, SFPAND, SFPARECIP, SFPCAST, SFPCOMPC, SFPCONFIG, SFPDIVP2, SFPENCC, SFPEXEXP, SFPEXMAN, SFPGT, SFPIADD, SFPLE, SFPLOAD, SFPLOADI, SFPLZ, SFPMOV, SFPNOP, SFPNOT, SFPOR, SFPPOPC, SFPPUSHC, SFPSETCC, SFPSETEXP, SFPSETMAN, SFPSETSGN, SFPSHFT, SFPSTOCHRND, SFPTRANSP, SFPXOR
    count_by quick_vector_instruction, \name
.endr
.irp name, SFPADD, SFPADDI, SFPLUT, SFPLUTFP32, SFPMAD, SFPMUL, SFPMUL24, SFPMULI
    count_by multiply_add, \name
.endr
.irp name, SFPSHFT2, SFPSWAP
    count_by two_cycle_vector_instruction, \name
.endr
.irp name, TTINCRWC, TTSETRWC
    count_by other_tensix_instruction, \name
.endr
count_by replay_instruction, TTREPLAY

# The same for an instruction that is given as a word, as the macros TTI_... give it. Its top byte says what it is.

.set .L_OPCODE_REPLAY, 0x04
.set .L_OPCODE_FIRST_VECTOR, 0x70
.set .L_OPCODE_SFPSTORE, 0x72
.set .L_OPCODE_SFPMULI, 0x74
.set .L_OPCODE_SFPADDI, 0x75
.set .L_OPCODE_SFPMAD, 0x84
.set .L_OPCODE_SFPMUL, 0x86
.set .L_OPCODE_SFPNOP, 0x8f
.set .L_OPCODE_SFPSWAP, 0x92
.set .L_OPCODE_SFPLOADMACRO, 0x93
.set .L_OPCODE_SFPSHFT2, 0x94
.set .L_OPCODE_LAST_VECTOR, 0x99

.macro count_word word
    .set .L_opcode, (\word >> 24) & 0xff
    .irp shift, 4, 8, 12, 16, 20
        .set .L_register_at_\shift, L0 + ((\word >> \shift) & 0xf)
    .endr
    .if .L_opcode == .L_OPCODE_REPLAY
        replay_instruction (\word>>14)&0x1f, (\word>>4)&0x3f, (\word>>1)&1, \word&1
    .elseif .L_opcode < .L_OPCODE_FIRST_VECTOR || .L_opcode > .L_OPCODE_LAST_VECTOR
        other_tensix_instruction
    .elseif .L_opcode < .L_OPCODE_SFPSTORE || .L_opcode == .L_OPCODE_SFPNOP
        quick_vector_instruction
    .elseif .L_opcode == .L_OPCODE_SFPLOADMACRO
        vector_store
    .elseif .L_opcode == .L_OPCODE_SFPSTORE
        vector_store .L_register_at_20
    .elseif .L_opcode == .L_OPCODE_SFPMULI || .L_opcode == .L_OPCODE_SFPADDI
        multiply_add .L_register_at_4
    .elseif .L_opcode >= .L_OPCODE_SFPMAD && .L_opcode <= .L_OPCODE_SFPMUL
        issue_to_vector_unit 1, 0, .L_register_at_4, .L_register_at_8, .L_register_at_12, .L_register_at_16
    .elseif .L_opcode == .L_OPCODE_SFPSWAP || .L_opcode == .L_OPCODE_SFPSHFT2
        two_cycle_vector_instruction
    .else
        quick_vector_instruction .L_register_at_4, .L_register_at_8
    .endif
.endm

.endif
