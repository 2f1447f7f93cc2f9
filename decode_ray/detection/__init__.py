"""The network, its training loop and the calibrated detector."""
