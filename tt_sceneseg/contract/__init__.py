"""What a probe is written against."""
