"""Counted work, the least time that it can take, and an estimate of the time that it will."""
