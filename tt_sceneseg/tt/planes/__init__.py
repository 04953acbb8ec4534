"""The layout in which our convolutions read and write a map, and the kernel that converts it."""
