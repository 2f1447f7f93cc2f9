"""Tables in HDF5, NumPy's formats, Parquet and text, for observations and waveforms alike."""
