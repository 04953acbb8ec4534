"""The kernel that turns the pixel-stick canvas into row pages."""
