"""What happens in the worker's process: the checks and the timing."""
