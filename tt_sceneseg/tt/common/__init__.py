"""What the model's kernels have in common, in Python and in C++."""
