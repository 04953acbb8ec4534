"""Finds the races in a launch's record. docs/races.md has the rules.

replay.py plays the processors' events again, in an order that their waits allow. Each processor knows only what it has
done itself, and what its waits have told it. Two accesses to the same bytes are a race unless the later one's processor
knows that the earlier one is over. That does not depend on how quick anything was in the recorded run.
"""
