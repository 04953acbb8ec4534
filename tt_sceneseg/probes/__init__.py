"""A probe is one Python file with a function `cases(context)`. It says what to compare; the harness says how."""

from tt_sceneseg.contract.case import Case, Input, Trial
from tt_sceneseg.contract.edge_inputs import Edge
from tt_sceneseg.contract.promise import variant
from tt_sceneseg.contract.sizes import Size
from tt_sceneseg.hardware.formats import Sharded
from tt_sceneseg.probes.context import Context
from tt_sceneseg.program.cpp import source
from tt_sceneseg.program.memory import empty
from tt_sceneseg.program.program import Buffer, Program

__all__ = [
    "Buffer",
    "Case",
    "Context",
    "Edge",
    "Input",
    "Program",
    "Sharded",
    "Size",
    "Trial",
    "empty",
    "source",
    "variant",
]
