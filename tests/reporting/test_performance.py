import numpy as np
import pytest

from decode_ray.evaluation.efficiency import Scored
from decode_ray.reporting.performance import efficiency_sections


@pytest.mark.parametrize(("snr", "bands"), [((50, 120), (50, 70, 100)), ((25, 60), (25, 35, 50)), ((70, 70), (70,))])
def test_spin_is_plotted_at_the_papers_snrs_where_the_dataset_has_them(snr, bands):
    rng = np.random.default_rng(0)
    sources = dict.fromkeys(("relative_amplitude", "spin", "distance_gpc"), rng.uniform(0.1, 0.9, 600))
    sources |= {"snr": rng.uniform(*snr, 600), "mass_msun": 10 ** rng.uniform(5, 8, 600)}
    figure = efficiency_sections(Scored(rng.normal(3, 1, 600), rng.normal(0, 1, 600), sources))[0].figures[0]
    assert figure.axes[3].get_legend_handles_labels()[1] == [f"SNR near {band}" for band in bands]
