"""Kernels of our own, written to the descriptions of kernels that Tenstorrent has timed on Blackhole cards.

Each example is a folder of tenstorrent/tt-metal's ttnn/ttnn/operations/examples, and its report.md has the times.
"""
