"""Read the TDI files that analysts hold into a `Record`. docs/observation-files.md lists the layouts."""

from decode_ray.storage.observations.reader import read_observation, record_from_columns

__all__ = ["read_observation", "record_from_columns"]
