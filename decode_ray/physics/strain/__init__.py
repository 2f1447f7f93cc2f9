"""What the waveform families share: the forms of their results, and the sampling of those."""
