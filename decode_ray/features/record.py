"""An observation as an analyst holds it, before any conditioning."""

from dataclasses import dataclass

import numpy as np

CLEAN_BAND = 0.84  # of the Nyquist frequency. Above it, anti-alias filters roll off and aliases may land.


@dataclass(frozen=True)
class Record:
    """TDI A and E, evenly sampled, in any one unit."""

    channels: np.ndarray  # (2, samples) float64, with NaN in both channels during a gap
    cadence_s: float
    start_s: float = 0.0
    layout: str = "array"  # how the file was laid out, for reports
