"""What single things cost on a Blackhole p150, in cycles, each with its source.

NOC is tt-metal's tt_metal/impl/experimental/noc_estimator/latencies/noc_latencies.yaml, in its entries of `arch: 3`.
ISA is tenstorrent/tt-isa-documentation. A bare number is an issue or a pull request of tenstorrent/tt-metal.
A figure that is marked as assumed has no published source. The cycles of instructions are in cycles.s.
"""

from tt_sceneseg.program.instrument.events import Operation

CLOCK_GHZ = 1.35

# The NoC. Each time is that of one small request and its barrier, less the instructions for them. (NOC)
L1_ROUND_TRIP = 320
L1_ROUND_TRIP_IN_LINE = 175  # to a core of the same row or column
OWN_L1_ROUND_TRIP = 50  # assumed: the one in line, without its hops
DRAM_ROUND_TRIP = 430
MULTICAST_SET_UP = 150  # assumed: one more way there and back, to reserve the path
LEAVING = 40  # assumed: from a write's start until its first bytes have been read from L1
PORT_BYTES_PER_CYCLE = 61  # into a core, or out of it, on one NoC (NOC)
BANK_BYTES_PER_CYCLE = 40  # of one of the eight DRAM banks (NOC)
LEAST_REQUEST = 22  # of a port, for any request (NOC)
LEAST_BANK_BYTES = 64  # a bank reads and writes no fewer at a time, which is why addresses are so aligned

# The compute engines.
UNPACK_BYTES_PER_CYCLE = 128  # of each of the two unpackers: 28 cycles a tile are 58% of it (tt-llk, issue 131)
PACK_BYTES_PER_CYCLE = 128  # 16 cycles for a tile of bfloat16 (51901)
PACK_CALL = 9  # besides (51901)
PACK_AND_ADD_FACTOR = 1.5  # (51901)
# The matrix unit starts one instruction in each cycle, for eight rows of a face. (ISA, MatrixUnit.md)
CYCLES_OF_A_PASS = {
    Operation.MATRIX_PRODUCT: 16,
    Operation.MULTIPLY: 8,
    Operation.REDUCE_COLUMNS: 16,
    Operation.REDUCE_ROWS: 16,
}
CYCLES_BESIDES_PASSES = {
    Operation.MATRIX_PRODUCT: 3,  # 34.5 to 37 in all at HiFi2 (55760)
    Operation.COPY: 8,
    Operation.ADD: 8,
    Operation.REDUCE_ROWS: 32,  # assumed: two transposes
    Operation.TRANSPOSE: 64,  # assumed
}

# Synchronisation. A look at a counter is a load of 8 cycles, and a mispredicted branch takes 5. (ISA, BabyRISCV)
WAIT_CALL = 16  # a wait that is over at once
HAND_OVER = 20  # assumed: until an engine has drained, and another processor sees that
KERNEL_START = 300  # assumed: for the kernel's data to be set up, and its first instructions fetched
