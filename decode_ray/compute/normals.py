"""Gaussian numbers that depend on a key and their position alone, and so are the same on a CPU and a GPU."""

import numpy as np

from decode_ray.compute.device import Array, Device
from decode_ray.compute.kernels import LANE, LANES, ROW, ROWS, at, cos_sin, f32, kernel, log, u64

_ROW_LENGTH = 4096
_GOLDEN, _FIRST, _SECOND = u64(0x9E3779B97F4A7C15), u64(0xBF58476D1CE4E5B9), u64(0x94D049BB133111EB)


@kernel
def _box_muller(first: Array, second: Array, origin: np.uint64, stream: np.uint64) -> None:
    for start in range(ROW * _ROW_LENGTH, len(first), ROWS * _ROW_LENGTH):
        for lane in range(LANE, min(_ROW_LENGTH, len(first) - start), LANES):
            # SplitMix64 (Steele, Lea and Flood 2014). The second key keeps two streams from ever overlapping.
            z = origin + u64(start + lane) * _GOLDEN
            z = ((z ^ (z >> u64(30))) * _FIRST) ^ stream
            z = (z ^ (z >> u64(27))) * _SECOND
            z = z ^ (z >> u64(31))
            uniform = (f32(np.int32(z >> u64(33))) + f32(0.5)) * f32(2.0**-31)
            radius = np.sqrt(max(f32(-2) * log(uniform), f32(0)))
            c, s = cos_sin(f32(np.int32(z & u64(0xFFFFFF))) * f32(2.0**-24))
            first[at(start + lane)] = radius * c
            second[at(start + lane)] = radius * s


def white_noise(rng: np.random.Generator, samples: int, device: Device) -> Array:
    """Two independent channels of unit variance, (2, samples) float32, keyed by two numbers drawn from `rng`."""
    noise = device.xp.empty((2, samples), np.float32)
    _box_muller(-(-samples // _ROW_LENGTH), noise[0], noise[1], *rng.integers(2**64, size=2, dtype=np.uint64))
    return noise
