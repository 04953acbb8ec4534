"""A probe is one Python file with a function `cases(context)`. It says what to compare; the harness says how."""

from tt_sceneseg.backends.base import Sharded
from tt_sceneseg.backends.cpp import source
from tt_sceneseg.backends.memory import empty
from tt_sceneseg.backends.program import Buffer, Program
from tt_sceneseg.contract.case import Case, Context, Edge, Input, Trial
from tt_sceneseg.contract.promise import variant

__all__ = ["Buffer", "Case", "Context", "Edge", "Input", "Program", "Sharded", "Trial", "empty", "source", "variant"]
