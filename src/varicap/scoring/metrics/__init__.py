"""The metrics' kernels. No torch."""
