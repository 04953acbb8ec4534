"""Holds what is true of SceneSeg itself: its architecture, its weights and its float arithmetic."""
