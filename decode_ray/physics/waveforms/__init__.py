"""Waveform families: from a source to its two polarisations."""
