"""The kernel for the 1 x 1 convolutions and the linear layers that have an activation."""
