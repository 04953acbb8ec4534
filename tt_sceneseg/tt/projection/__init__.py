"""The kernel that gates and projects an encoder block."""
