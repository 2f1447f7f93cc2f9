"""What training maximises. Every trainer imports this, so it needs nothing but NumPy."""

import numpy as np


def low_fpr_tpr(signals: np.ndarray, noise: np.ndarray) -> float:
    """The mean TPR over FPRs spaced evenly in the logarithm from 0.3 % to 10 %.

    Epochs, trials and champions are ranked by this. It rests on the loudest tenth of the noise, and not on one record
    as the TPR at one FPR does.
    """
    levels = np.quantile(noise, 1 - np.geomspace(0.003, 0.1, 32))
    return float(1 - np.searchsorted(np.sort(signals), levels, side="right").mean() / len(signals))
