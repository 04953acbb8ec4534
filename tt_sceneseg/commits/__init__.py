"""Runs of other commits: one ref, two side by side, and the search for the first bad one."""
