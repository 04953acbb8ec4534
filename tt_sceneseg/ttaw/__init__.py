"""Helpers for hand-run scripts. `ttaw` is short for Tenstorrent Autoware."""
