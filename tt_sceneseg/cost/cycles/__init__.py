"""The cycle model: how long a recorded launch would take on a p150. docs/timeline.md has the method.

simulation.py runs every processor's events against the published costs of costs.py. What comes out is a timeline, which
explanation.py puts into words.
"""
