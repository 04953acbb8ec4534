"""Checks, timing and recovery, written once for all probes."""
