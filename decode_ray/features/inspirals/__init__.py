"""A search that follows an inspiral's harmonics in phase, groups them into sources, and says what each seems to be."""

from decode_ray.features.inspirals.candidates import CHANNEL_NAMES, Finding, search_inspirals
from decode_ray.features.inspirals.curves import Curve
from decode_ray.features.inspirals.kinds import Kind

__all__ = ["CHANNEL_NAMES", "Curve", "Finding", "Kind", "search_inspirals"]
