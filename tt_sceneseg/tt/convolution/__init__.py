"""The kernel for the convolutions of the context block and the decoder."""
