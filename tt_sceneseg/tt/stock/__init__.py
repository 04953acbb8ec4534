"""The model's layers on the backend's own ops. They are the baselines that the fused kernels are held to."""
