"""What the model's kernels and stock layers have in common, in Python and in C++."""
