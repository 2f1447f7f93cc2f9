"""The sections of the report that compares detectors on the same samples."""

from collections.abc import Mapping, Sequence

from decode_ray.evaluation.efficiency import Scored
from decode_ray.reporting.page import Section, canvas
from decode_ray.reporting.performance import draw_efficiency, draw_roc, rates_row

WIDE = "SNR 10–70"


def sensitivity_sections(
    results: Mapping[str, Mapping[str, Scored]], ranges: Sequence[str], families: Sequence[str]
) -> list[Section]:
    def table(names: Sequence[str]) -> list[dict[str, object]]:
        return [
            {"Sources": name, "Detector": label} | rates_row(by_set[name], (0.01, 0.001))
            for name in names
            for label, by_set in results.items()
        ]

    rocs, panels = canvas(len(ranges), sharey=True)
    for panel, name in zip(panels, ranges, strict=True):
        draw_roc(panel, {label: by_set[name] for label, by_set in results.items()})
        panel.set_title(name)
    curves, panels = canvas(2, 2, sharey=True)
    for row, fpr in enumerate((0.01, 0.001)):
        for panel, (column, name) in zip(panels[2 * row :], (("snr", WIDE), ("mass_msun", ranges[0])), strict=False):
            draw_efficiency(panel, column, {label: (by_set[name], fpr) for label, by_set in results.items()})
            panel.set_title(f"{name}, {100 * fpr:g} % FPR")
    return [
        Section(
            "Detection rates", "Brackets hold 95 % intervals. Every detector scored the same samples.", table(ranges)
        ),
        Section("ROC", figures=[rocs]),
        Section("TPR against SNR and mass", figures=[curves]),
        Section("Other waveforms", f"At {ranges[0]}. The models were trained on AAK alone.", table(families)),
    ]
