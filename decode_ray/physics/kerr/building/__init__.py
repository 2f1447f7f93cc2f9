"""How the tables are made. A waveform needs nothing in this package, and only `teukolsky` needs pybhpt."""
