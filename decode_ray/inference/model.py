"""A source's signal as `Blocks` holds it, for any source near the one that the blocks follow.

The phases and the antenna are exact. The amplitudes are exact in the angles, and linear in the orbit's elements,
which the data fix far more closely than the amplitudes change.
"""

import math

import numpy as np

from decode_ray.compute.caching import vectorised
from decode_ray.compute.kernels import cos_sin, f32, times
from decode_ray.inference import harmonics
from decode_ray.inference.blocks import Blocks
from decode_ray.inference.inspiral import Inspiral
from decode_ray.inference.newton import slopes
from decode_ray.inference.observed import Observed
from decode_ray.inference.parameters import BOX, DISTANCE, PHASE, PHI, POLARISATION, THETA, VIEW
from decode_ray.physics.constants import GPC_S, SUN_MASS_S
from decode_ray.physics.frames import wave_axes

_BLOCKS, _BLOCKS_PER_TURN = 64, 24  # the second is for a constellation that turns quickly, or a long record
_AMPLITUDE_BOX = BOX._replace(steps=np.array([1e-3] * 3 + [1e-4, 1e-3, 3e3] + [1e-3] * 8))  # for single precision


@vectorised
def _seen(table: np.ndarray, shifts: np.ndarray, views: np.ndarray) -> np.ndarray:
    """(knot, polarisation, real or imaginary, harmonic), from a table of (knot, l, real or imaginary, 5, harmonic)."""
    seen = np.zeros((len(table), 2, 2, table.shape[4]), np.float32)
    for knot in range(len(table)):
        by_a, by_p, by_e, by_x = shifts[knot]
        for degree in range(table.shape[1]):
            one, other = views[0, degree], views[1, degree]
            for part in range(2):
                terms, left, right = table[knot, degree, part], seen[knot, 0, part], seen[knot, 1, part]
                for j in range(terms.shape[1]):
                    amplitude = (
                        terms[0, j] + by_a * terms[1, j] + by_p * terms[2, j] + by_e * terms[3, j] + by_x * terms[4, j]
                    )
                    left[j] += amplitude * one[j]
                    right[j] += amplitude * other[j]
    return seen


@vectorised
def _heard(
    seen: np.ndarray, antenna: np.ndarray, gain: np.ndarray, numbers: np.ndarray, turns: np.ndarray, twice: np.ndarray
) -> np.ndarray:
    """(block, 4, harmonic). Each array holds real and imaginary parts in turn along its second axis."""
    signal, cos, sin = np.empty(seen.shape, np.float32), twice[0], twice[1]
    for block in range(len(seen)):
        s, t, w, out = seen[block], antenna[block], gain[block], signal[block]
        nodal, polar, radial = turns[0, block], turns[1, block], turns[2, block]
        for j in range(seen.shape[2]):
            turn = cos_sin(numbers[0, j] * nodal + numbers[1, j] * polar + numbers[2, j] * radial)
            left, right = times((s[0, j], s[1, j]), (cos, sin)), times((s[2, j], s[3, j]), (cos, f32(0) - sin))
            plus = times((left[0] + right[0], left[1] + right[1]), turn)
            cross = times((left[1] - right[1], right[0] - left[0]), turn)
            one, two = times((t[0, j], t[1, j]), plus), times((t[2, j], t[3, j]), cross)
            a = one[0] + two[0], one[1] + two[1]
            one, two = times((t[4, j], t[5, j]), plus), times((t[6, j], t[7, j]), cross)
            e = one[0] + two[0], one[1] + two[1]
            one, two = times((w[0, j], w[1, j]), a), times((w[2, j], w[3, j]), e)
            out[0, j], out[1, j] = one[0] + two[0], one[1] + two[1]
            one, two = times((w[4, j], w[5, j]), a), times((w[6, j], w[7, j]), e)
            out[2, j], out[3, j] = one[0] + two[0], one[1] + two[1]
    return signal


def as_parts(values: np.ndarray) -> np.ndarray:
    """A last axis of complex numbers, as real and imaginary parts on an axis before it, in single precision."""
    return np.ascontiguousarray(np.stack([values.real, values.imag], -2), np.float32)


def as_complex(parts: np.ndarray) -> np.ndarray:
    return parts[:, ::2] + 1j * parts[:, 1::2]


def direction_of(values: np.ndarray) -> np.ndarray:
    return np.asarray(wave_axes(values[THETA], values[PHI])[2])


def block_count(observed: Observed, inspiral: Inspiral) -> int:
    turns = (min(inspiral.plunge_s, observed.end_s) - inspiral.start_s) / observed.response.period_s
    return max(_BLOCKS, 16 * math.ceil(_BLOCKS_PER_TURN * turns / 16))


class Antenna:
    """What the constellation and the whitening make of h₊ and h× along these harmonics, from any place in the sky."""

    def __init__(
        self, observed: Observed, inspiral: Inspiral, blocks: Blocks, numbers: np.ndarray, unit: float
    ) -> None:
        frequencies_hz = (numbers @ inspiral.frequencies_hz(blocks.times_s)).T
        self._response, self._nodes = observed.response, observed.response.between_nodes(blocks.times_s)
        spectra = observed.response.delay_spectra(frequencies_hz.clip(0, observed.simulation.sampling.nyquist_hz))
        self._spectra = as_parts(spectra.mT).reshape(*spectra.shape[::2], -1)
        gain = observed.gain(blocks.times_s[:, None], frequencies_hz) * (unit * blocks.sizes[:, None, None, None])
        self.gain = as_parts(np.moveaxis(gain, 1, -1)).reshape(len(gain), 8, -1)

    def __call__(self, theta_s: float, phi_s: float) -> np.ndarray:
        """(block, 8, harmonic): the real and imaginary parts of A's response to h₊ and h×, and then of E's."""
        series = self._response.delay_series(theta_s, phi_s, self._spectra.shape[1])
        at_blocks = (self._nodes @ series.reshape(len(series), -1)).astype(np.float32).reshape(len(self._nodes), 4, -1)
        return np.asarray(at_blocks @ self._spectra).reshape(len(at_blocks), 8, -1)

    def circular(self, theta_s: float, phi_s: float) -> np.ndarray:
        """(block, A or E, polarisation, harmonic) complex: the whitened response to the two circular polarisations."""
        response, gain = (
            as_complex(parts).reshape(len(parts), 2, 2, -1) for parts in (self(theta_s, phi_s), self.gain)
        )
        plus, cross = np.moveaxis(gain[:, :, :1] * response[:, None, 0] + gain[:, :, 1:] * response[:, None, 1], 2, 0)
        return np.stack([plus - 1j * cross, plus + 1j * cross], 2)


def strain_unit(inspiral: Inspiral, log_distance: float) -> float:
    return math.prod(inspiral.masses_msun) / sum(inspiral.masses_msun) * SUN_MASS_S / GPC_S * math.exp(-log_distance)


class Model:
    """Of the `most` loudest harmonics of the source with these `parameters`, or of as many as leave out that share."""

    def __init__(self, observed: Observed, values: np.ndarray, reference_s: float, most: int, left_out: float) -> None:
        self._tables, orbit = observed.tables, Inspiral(values, observed.tables)
        self.blocks = Blocks(observed, orbit, direction_of(values), reference_s, block_count(observed, orbit))
        self.numbers = harmonics.loudest(observed, orbit, self.blocks, most, left_out, values[VIEW])[0]
        self._unit, self._views = strain_unit(orbit, values[DISTANCE]), harmonics.Views(self.numbers)
        self._antenna = Antenna(observed, orbit, self.blocks, self.numbers, self._unit)
        knots = harmonics.knots_of(self.blocks)
        self._knots_s, self._to_blocks = knots.times_s, knots.to_blocks.astype(np.float32)
        self._orbits = orbit.orbits(knots.times_s)
        table = harmonics.amplitudes_with_slopes(observed, self._orbits, self.numbers)
        self._table, self._rows = as_parts(table).swapaxes(2, 3).copy(), self.numbers.T.astype(np.float32, "C")

    def phases(self, values: np.ndarray, orbit: Inspiral | None = None) -> np.ndarray:
        """(3, block): the radians by which this source leads the one that the blocks follow."""
        phases = self.blocks.phases_of(orbit or Inspiral(values, self._tables), direction_of(values))
        return phases - self.blocks.phases + values[PHASE:, None]

    def parts(self, values: np.ndarray, phases: np.ndarray | None = None) -> np.ndarray:
        """(block, 4, harmonic): the real and imaginary parts of A and of E, with its own phases or with these."""
        orbit = Inspiral(values, self._tables)
        shifts = (orbit.orbits(self._knots_s) - self._orbits).astype(np.float32)
        seen = _seen(
            self._table, shifts, self._views(values[VIEW]) * (strain_unit(orbit, values[DISTANCE]) / self._unit)
        )
        seen = (self._to_blocks @ seen.reshape(len(seen), -1)).reshape(len(self._to_blocks), 4, -1)
        turns = (self.phases(values, orbit) if phases is None else phases) / math.tau % 1
        twice = np.array([math.cos(2 * values[POLARISATION]), math.sin(2 * values[POLARISATION])], np.float32)
        antenna = self._antenna(values[THETA], values[PHI])
        return np.asarray(_heard(seen, antenna, self._antenna.gain, self._rows, turns.astype(np.float32), twice))

    def signal(self, values: np.ndarray) -> np.ndarray:
        """(block, 2, harmonic) complex."""
        return as_complex(self.parts(values))

    def linearised(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The signal, its derivatives along a last axis in units of the box's widths, and those of its phases."""
        phases, phase_slopes = slopes(self.phases, values, BOX)
        parts, part_slopes = slopes(lambda moved: self.parts(moved, phases), values, _AMPLITUDE_BOX)
        signal, moves = as_complex(parts), np.einsum("ji,ibv->bjv", self.numbers, phase_slopes)
        return signal, as_complex(part_slopes) + 1j * signal[..., None] * moves[:, None], phase_slopes
