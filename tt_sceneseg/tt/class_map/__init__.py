"""The kernel that picks each pixel's class."""
