"""Reads and writes video with PyAV. Import this package only when a video is met, since PyAV loads all of FFmpeg."""
