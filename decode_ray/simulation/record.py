"""An observation as an analyst holds it, before any conditioning."""

from dataclasses import dataclass

import numpy as np

from decode_ray.errors import UserError

CLEAN_BAND = 0.84  # of the Nyquist frequency. Above it, anti-alias filters roll off and aliases may land.


@dataclass(frozen=True)
class Record:
    """TDI A and E, evenly sampled, in any one unit.

    Attributes:
        channels: A and E, as a (2, samples) array of float64. A gap is NaN in both.
        cadence_s: The time between samples, in seconds.
        start_s: The time of the first sample, on the observation's own clock.
        layout: How the file was laid out, for reports.
    """

    channels: np.ndarray
    cadence_s: float
    start_s: float = 0.0
    layout: str = "array"

    def __post_init__(self) -> None:
        channels = np.asarray(self.channels, np.float64)
        if channels.ndim != 2 or len(channels) != 2:
            raise UserError(f"a record's channels are A and E, of shape (2, samples), not {channels.shape}")
        if (np.isnan(channels[0]) != np.isnan(channels[1])).any():
            channels = np.where(np.isnan(channels).any(axis=0), np.nan, channels)
        object.__setattr__(self, "channels", channels)
