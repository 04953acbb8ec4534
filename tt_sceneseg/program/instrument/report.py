"""The page of L1 through which the host and an inspected kernel talk. report.h has the same layout, field by field."""

import numpy as np

PROCESSORS = ("reader", "writer", "compute", "compute")  # the last two are the compute kernel's unpacker and packer
MAX_NAMES = 32  # of buffers, and of tensors, since each is one bit of a word
PAGE_BYTES = 768

_WORDS_OF_A_REPORT = (
    "race",
    "site",
    "earlier_site",
    "buffer",
    "pushed",
    "unwaited",
    "announced",
    "read_after_signal",
    "announced_site",
    "dram_bytes",
    "noc_bytes",
    "tile_products",
    "tile_passes",
)
REPORT = np.dtype([*((name, "u4") for name in _WORDS_OF_A_REPORT), ("unwaited_site", "u4", MAX_NAMES)])
DELAYS = np.dtype([(name, "u4") for name in ("slow_processors", "slow_cores", "late_processors", "late_site")])
PAGE = np.dtype(
    {"names": ["delays", "reports"], "formats": [DELAYS, (REPORT, len(PROCESSORS))], "itemsize": PAGE_BYTES}
)

# What a kernel does wrong, for each value of `Race` in report.h.
# {at} is the place of the call that breaks the rule, and {of} that of the transfer which is still in flight.
RACES = [
    None,
    "pushes {buffer}{at} before the read{of} has landed: no read barrier lies between",
    "sends data on{at} before the read{of} has landed: no read barrier lies between",
    "reads{at} what the write{of} may not have delivered yet: no write barrier lies between",
    "pushes {buffer}{at} before the write{of} has landed in it: no write barrier lies between",
    "pops {buffer}{at} before the write{of} has left it: no flush or write barrier lies between",
    "lets the source of the write{of} change before it has left: a flush is missing after it, or a wait before",
    "ends before the read{of} has landed: no read barrier follows it",
    "ends before the transfer{of} is acknowledged: no write or atomic barrier follows it",
    "fills {buffer}{at} without having reserved the pages",
    "signals a semaphore{at} that can overtake the write{of}: that needs a write barrier, or a flush on the same path",
    "signals a semaphore{at} to a core that the read{of} is still reading: no read barrier lies between",
]
