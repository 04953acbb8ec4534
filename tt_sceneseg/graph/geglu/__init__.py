"""GEGLU as one fused op: the rewrite that finds it in a graph, and the kernel that computes it."""

from tt_sceneseg.graph.geglu.fusion import geglu

__all__ = ["geglu"]
