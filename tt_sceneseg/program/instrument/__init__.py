"""The other builds of a `Program`: one finds its races and counts its work, and one names the line on which it hangs.

sites.py marks a kernel's calls with their lines. builds.py puts a header before the marked text: dataflow_calls.h or
compute_calls.h to inspect it, or waits.h under the watcher. An inspected kernel writes the page that report.h and
report.py describe, and inspection.py reads races and work from that.
"""
