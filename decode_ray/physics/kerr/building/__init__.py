"""How the tables are made. A waveform needs nothing in this package, which alone uses pybhpt."""
