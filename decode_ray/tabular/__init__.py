"""Tables of numbers in text, as people save them: observations and waveforms alike."""
