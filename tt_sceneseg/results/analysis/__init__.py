"""What the rows mean: what is worse, what changed, and the verdict of a run."""
