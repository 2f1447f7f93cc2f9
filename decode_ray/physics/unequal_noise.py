"""The 2×2 spectral matrix of A and E when the six links have unequal noise."""

import numpy as np

from decode_ray.config.physics import Instrument
from decode_ray.physics.noise import arm_phase, link_psds
from decode_ray.physics.orbits import LINKS
from decode_ray.physics.response import AE_FROM_XYZ


def relative_matrix(
    frequency_hz: np.ndarray, instrument: Instrument, metrology: np.ndarray, test_masses: np.ndarray
) -> np.ndarray:
    """The spectral matrix of A and E over the spectrum that equal links give them: (frequencies, 2, 2) complex.

    `metrology` and `test_masses` are six amplitudes each, over the design's, in the order of `LINKS`. The arms are
    equal, so the factor that tells the TDI generations apart cancels.
    """
    delay = np.exp(-1j * arm_phase(frequency_hz, instrument))
    michelson = np.zeros((len(delay), 3, 6), complex)  # X is η₁₃ + D η₃₁ − η₁₂ − D η₂₁, times that factor
    for channel in range(3):
        home = channel + 1
        for sign, far in ((1, (channel + 2) % 3 + 1), (-1, (channel + 1) % 3 + 1)):
            michelson[:, channel, LINKS.index(10 * home + far)] = sign
            michelson[:, channel, LINKS.index(10 * far + home)] = sign * delay
    of_links = AE_FROM_XYZ @ michelson
    # A test mass is seen by its own link at once, and by the opposite link one arm later.
    opposite = [LINKS.index(int(str(link)[::-1])) for link in LINKS]
    of_masses = of_links + delay[:, None, None] * of_links[..., opposite]
    oms, acceleration = (np.sqrt(psd)[:, None, None] for psd in link_psds(frequency_hz, instrument))
    equal = np.concatenate([of_links * oms, of_masses * acceleration], axis=-1)
    unequal = equal * np.concatenate([metrology, test_masses])
    return unequal @ unequal.conj().mT / (abs(equal[:, 0]) ** 2).sum(axis=-1)[:, None, None]
