"""SceneSeg's layers on a backend: the stock forms and the fused kernels."""
