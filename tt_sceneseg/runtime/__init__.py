"""Whole frames through SceneSeg: segmenting, tuning and profiling."""

from tt_sceneseg.runtime.segmenter import Segmenter

__all__ = ["Segmenter"]
