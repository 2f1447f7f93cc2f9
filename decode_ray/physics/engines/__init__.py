"""Two ways from a source to its TDI signal."""
