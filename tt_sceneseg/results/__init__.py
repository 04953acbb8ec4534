"""Stored results: `load` reads them, and `find_changes` says what moved."""

from tt_sceneseg.results.analysis.changes import find_changes
from tt_sceneseg.results.store.tables import load

__all__ = ["find_changes", "load"]
