"""A probe whose kernel is handed to ttnn by its path, with a header that lies on an include path."""

from pathlib import Path

import numpy as np

from tt_sceneseg.probes import Case, Input, empty, variant

HERE = Path(__file__).parent
SHAPE = (1, 1, 1, 16)
ROW_BYTES = 64


class Fill(Case):
    """A row of sevens."""

    id = "row"
    expensive = True
    timed = False

    def inputs(self, rng):
        return [Input(np.zeros(SHAPE), layout="row_major")]

    def reference(self, x):
        return np.full(SHAPE, 7.0)

    @variant()
    def kernel(self, backend):
        import ttnn

        core = ttnn.CoreCoord(0, 0)
        cores = ttnn.CoreRangeSet([ttnn.CoreRange(core, core)])
        buffer = ttnn.CBDescriptor(ROW_BYTES, cores, [ttnn.CBFormatDescriptor(0, ttnn.float32, ROW_BYTES)])

        def fill(x):
            y = empty(backend.device, SHAPE, layout="row_major")
            writer = ttnn.KernelDescriptor(
                kernel_source=str(HERE / "kernels" / "fill.cpp"),
                core_ranges=cores,
                config=ttnn.WriterConfigDescriptor(),
                compile_time_args=ttnn.TensorAccessorArgs(y).get_compile_time_args(),
                runtime_args=[(core, [y.buffer_address()])],
                compiler_include_paths=[str(HERE / "include")],
            )
            return ttnn.generic_op([x, y], ttnn.ProgramDescriptor([writer], [], [buffer]))

        return fill


def cases(context):
    return [Fill()]
