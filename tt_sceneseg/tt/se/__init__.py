"""The fused squeeze-and-excitation kernel."""
