"""A search for the rising tracks of an inspiral's harmonics, and the features that it gives the network."""

from decode_ray.features.tracks.banks import Banks, parse_banks
from decode_ray.features.tracks.cells import CELLS, cell_frequencies_hz
from decode_ray.features.tracks.search import CHANNEL_NAMES, CHANNELS, TrackSearch, loudest_track, search_tracks
from decode_ray.features.tracks.track import Track

__all__ = [
    "CELLS",
    "CHANNELS",
    "CHANNEL_NAMES",
    "Banks",
    "Track",
    "TrackSearch",
    "cell_frequencies_hz",
    "loudest_track",
    "parse_banks",
    "search_tracks",
]
