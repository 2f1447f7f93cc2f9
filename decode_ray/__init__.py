"""Simulate, train and run detectors of extreme-mass-ratio inspirals."""
