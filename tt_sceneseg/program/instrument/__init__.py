"""Makes the processors of any launch record what they do.

kernels.py reads a launch's kernels from its descriptor, statements.py finds their calls, and sites.py marks each with
its line. builds.py puts the headers of device/ before the marked text. recording.py runs that build, and gives the
record that events.py describes. Races and counted work are both read from that record.
"""
