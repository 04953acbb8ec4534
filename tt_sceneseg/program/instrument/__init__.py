"""Makes the processors of any launch record what they do.

kernels.py reads a launch's kernels from its descriptor, and sites.py marks their calls with their lines. builds.py puts
the headers of device/ before the marked text. recording.py runs that build with the orders of orders.py, and gives the
record that events.py describes. Races and counted work are both read from that record.
"""
