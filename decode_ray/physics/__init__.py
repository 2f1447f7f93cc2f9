"""Sources, waveforms, orbits, the TDI response and noise."""
