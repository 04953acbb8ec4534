"""What happens in the worker, the only process that runs a probe's code or touches a device."""
