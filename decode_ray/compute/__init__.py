"""Arrays and kernels that run on a CPU or a GPU from one source."""
