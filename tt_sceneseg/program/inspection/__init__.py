"""Inspects one launch for races and counts its work, and leaves the device as it was. Start with inspector.py."""
