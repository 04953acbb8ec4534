"""Whole frames through SceneSeg: segmenting, tuning and profiling."""
