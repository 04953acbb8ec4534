"""A probe with a real Tensix deadlock: the SE kernel's writer waits for a tile that nobody makes."""

from dataclasses import replace

from tt_sceneseg.probes import se, variant


class Deadlock(se.RandomSE):
    expensive = True
    plain = None
    exact = None

    @variant(max_abs_err=se.TWO_TERMS, times_stock=2, floor=1e-6, programs=1, faster=True, predicted=True)
    def kernel(self, backend):
        kernel = super().kernel(backend)
        waits_for_two_tiles = kernel.program.writer.replace("(cb::out, 1)", "(cb::out, 2)")
        kernel.program = replace(kernel.program, writer=waits_for_two_tiles)
        return kernel


def cases(context):
    return [Deadlock(context, 96, 4)]
