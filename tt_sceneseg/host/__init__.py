"""Does the work on the host before and after the network, as Autoware's node does it."""
