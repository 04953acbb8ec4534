"""SceneSeg on Tenstorrent: fused kernels, their stock counterparts, and the checks between them."""
