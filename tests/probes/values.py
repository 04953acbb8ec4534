"""A probe of real kernels for the checks on values: right ones, and copies that drop their last tile."""

from dataclasses import dataclass

import numpy as np

from tt_sceneseg.probes import Buffer, Case, Input, Program, empty, variant

SHAPE = (1, 1, 32, 96)
COPY = """
void kernel_main() {
    const uint32_t page = get_write_ptr(cb::page);
    for (uint32_t tile = 0; tile < TILES; ++tile) {
        noc_async_read_page(tile, tensor::x(), page);
        noc_async_read_barrier();
        noc_async_write_page(tile, tensor::y(), page);
        noc_async_write_barrier();
    }
}"""


class Exp(Case):
    """ttnn's own exp. On the edge `saturating`, some of its right answers are too large for bfloat16."""

    id = "exp"
    smallest = True

    def inputs(self, rng):
        return [Input(rng.standard_normal(SHAPE), "bfloat16")]

    def reference(self, x):
        return np.exp(x.astype(np.float64))

    @variant(max_rel_err=2**-6)
    def kernel(self, backend):
        import ttnn

        return ttnn.exp


@dataclass
class Copy(Case):
    """Copies the first `tiles` of a tensor's three tiles."""

    id: str
    dtype: str
    tiles: int = 2
    memory: str = "dram"
    expensive: bool = True
    smallest = True  # so that a wrong one holds no other back

    def inputs(self, rng):
        return [Input(rng.uniform(1, 100, SHAPE), self.dtype)]

    def reference(self, x):
        return x

    @variant()
    def kernel(self, backend):
        program = Program(writer=COPY, buffers={"page": Buffer(self.dtype, 1)}, constants={"TILES": self.tiles})
        return lambda x: program.launch(x=x, y=empty(backend.device, SHAPE, self.dtype, memory=self.memory))


def cases(context):
    yield Copy("right", "uint32", tiles=3, expensive=False)
    yield Exp()
    for dtype in ("float32", "bfloat16", "uint32", "uint8"):
        yield Copy(dtype, dtype)
    yield Copy("l1", "bfloat16", memory="l1")
