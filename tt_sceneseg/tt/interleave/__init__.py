"""The kernel that ends a folded upsampling."""
