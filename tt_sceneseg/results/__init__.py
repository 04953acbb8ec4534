"""Stored results: `load` reads them, and `find_changes` says what moved."""

from tt_sceneseg.results.changes import find_changes
from tt_sceneseg.results.store import load

__all__ = ["find_changes", "load"]
