"""Deliberately wrong kernels, to show that the checks catch them."""
