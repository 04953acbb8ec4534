"""Op graphs and their rewrites. A rewrite is a function from a graph to a new one."""

from tt_sceneseg.graph.conv_taps import conv_taps
from tt_sceneseg.graph.core import block, op_counts, record, run
from tt_sceneseg.graph.geglu import geglu
from tt_sceneseg.graph.group_norm import group_norm
from tt_sceneseg.graph.layout import layout
from tt_sceneseg.graph.phases import phases
from tt_sceneseg.graph.phasing import Phase, Stage

__all__ = [
    "Phase",
    "Stage",
    "block",
    "conv_taps",
    "geglu",
    "group_norm",
    "layout",
    "op_counts",
    "phases",
    "record",
    "run",
]
