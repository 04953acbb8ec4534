"""A Tensix program of our own: its source, its launch, and its other builds."""
