"""A search for the rising tracks of an inspiral's harmonics, and the features that it gives the network."""

from decode_ray.features.tracks.search import (
    CELLS,
    CHANNELS,
    TrackSearch,
    cell_frequencies_hz,
    loudest_track,
    search_tracks,
)
from decode_ray.features.tracks.track import Track

__all__ = ["CELLS", "CHANNELS", "Track", "TrackSearch", "cell_frequencies_hz", "loudest_track", "search_tracks"]
