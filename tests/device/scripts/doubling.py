"""A user's program, which knows only ttnn and torch. It doubles whole numbers in place, with kernels from files."""

import os
import sys
from pathlib import Path

import torch
import ttnn

KERNELS = Path(__file__).parent
ROWS, WIDTH = 6, 64
ROW_BYTES = 4 * WIDTH
CORES = [ttnn.CoreCoord(0, 0), ttnn.CoreCoord(1, 0)]


def double(x, rows=ROWS, defines=(), listed=None):
    """Double the first rows of `x`. Each of two cores takes every other row."""
    cores = ttnn.CoreRangeSet([ttnn.CoreRange(*CORES)])
    kernels = [
        ttnn.KernelDescriptor(
            kernel_source=str(KERNELS / name),
            core_ranges=cores,
            compile_time_args=[ROW_BYTES, *ttnn.TensorAccessorArgs(x).get_compile_time_args()],
            defines=list(defines),
            runtime_args=[(core, [x.buffer_address(), first, rows]) for first, core in enumerate(CORES)],
            config=config,
            compiler_include_paths=[KERNELS / "include"],
        )
        for name, config in [
            ("reader.cpp", ttnn.ReaderConfigDescriptor()),
            ("writer.cpp", ttnn.WriterConfigDescriptor()),
        ]
    ]
    buffer = ttnn.CBDescriptor(2 * ROW_BYTES, cores, [ttnn.CBFormatDescriptor(3, ttnn.uint32, ROW_BYTES)])
    return ttnn.generic_op(listed or [x, x], ttnn.ProgramDescriptor(kernels, [], [buffer]))


def ones(device):
    return ttnn.from_torch(torch.ones(ROWS, WIDTH, dtype=torch.int32), ttnn.uint32, device=device)


def first_column(x):
    return ttnn.to_torch(x)[:, 0].tolist()


def main(*words):
    """A word is `trace`, `unlisted`, an exit status, or else a define that spoils a kernel."""
    device = ttnn.open_device(device_id=0, trace_region_size=2**20 if "trace" in words else 0)
    defines = [(word, "1") for word in words if word.isupper()]
    defines.append(("WAIT", "1"))  # a name that the inspected build has too
    x = ones(device)
    double(x, defines=defines)
    double(x, defines=defines)
    if "unlisted" in words:  # ttnn does not ask that a launch lists the tensors which it uses
        double(x, defines=defines, listed=[ones(device)] * 2)
    if "trace" in words:
        trace = ttnn.begin_trace_capture(device)
        double(x, defines=defines)
        double(x, rows=2, defines=defines)  # no launch before it has had these arguments
        ttnn.end_trace_capture(device, trace)
        ttnn.execute_trace(device, trace)
        ttnn.execute_trace(device, trace)
    print("rows:", first_column(x), "programs:", device.num_program_cache_entries(), flush=True)
    ttnn.close_device(device)
    os._exit(next((int(word) for word in words if word.isdigit()), 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
