"""A probe is one Python file with a function `cases(context)`. It says what to compare; the harness says how."""

from tt_sceneseg.backends.program import Buffer, Program, empty, source
from tt_sceneseg.probes.case import Case, Context, Edge, Input, variant

__all__ = ["Buffer", "Case", "Context", "Edge", "Input", "Program", "empty", "source", "variant"]
