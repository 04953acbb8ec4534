"""A real Tensix deadlock: in one case, the writer waits for a tile that nobody makes."""

from dataclasses import replace

from tt_sceneseg.probes import se


class Deadlock(se.RandomSE):
    expensive = True
    plain = exact = None

    def kernel(self, backend):
        kernel = super().kernel(backend)
        if self.channels == 96:
            kernel.program = replace(
                kernel.program, writer=kernel.program.writer.replace("(cb::out, 1)", "(cb::out, 2)")
            )
        return kernel


def cases(context):
    return [Deadlock(context, 96, 4)]
