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


@pytest.mark.parametrize("decades", [0.05, 0.4, 0.9, 1.5, 3])
def test_no_tick_labels_overlap(decades):
    rng = np.random.default_rng(0)
    spread = 10 ** rng.uniform(0, decades, 300)
    sources = {"relative_amplitude": 0.13 * spread, "mass_msun": 2.2e5 * spread, "distance_gpc": spread}
    sources |= {"snr": rng.uniform(25, 60, 300), "spin": rng.random(300)}
    for section in efficiency_sections(Scored(rng.normal(3, 1, 300), rng.normal(0, 1, 300), sources)):
        (figure,) = section.figures
        figure.draw_without_rendering()
        for panel in (panel for panel in figure.axes if panel.get_xscale() == "log"):
            low, high = panel.get_xlim()
            labels = [text for text in panel.get_xticklabels(which="both") if low <= text.get_position()[0] <= high]
            boxes = [text.get_window_extent() for text in labels if text.get_text()]
            assert len(boxes) >= 2
            assert all(box.count_overlaps(boxes) == 1 for box in boxes)
