"""What a run measures on: targets, cards, their set-up and locks, and ttnn's releases."""
