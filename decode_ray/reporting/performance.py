"""The plots and tables of a detector's performance."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from decode_ray.evaluation.efficiency import Scored, efficiency, reach
from decode_ray.evaluation.rates import FPRS, Estimate, auc, roc, tpr_at
from decode_ray.reporting.page import STYLES, Section, canvas, label_of, logarithmic_x

_AXES = {
    "snr": ("SNR", False),
    "relative_amplitude": ("Relative amplitude (Eq. 8)", True),
    "mass_msun": ("Black hole's mass (solar masses)", True),
    "spin": ("Black hole's spin", False),
}


def percent(rate: Estimate | None) -> str:
    return rate.percent() if rate else "too few noise records"


def rates_row(scored: Scored, fprs: tuple[float, ...] = FPRS) -> dict[str, object]:
    area = auc(scored.signals, scored.noise)
    row = {"Signals": len(scored.signals), "Noise": len(scored.noise), "AUC": "{:.4f} ({:.4f}–{:.4f})".format(*area)}
    return row | {f"TPR at {100 * fpr:g} % FPR": percent(tpr_at(scored.signals, scored.noise, fpr)) for fpr in fprs}


def draw_roc(panel: Any, curves: Mapping[str, Scored]) -> None:
    for index, (label, scored) in enumerate(curves.items()):
        style = STYLES[index % len(STYLES)] | {"marker": ""}
        panel.step(*roc(scored.signals, scored.noise), where="post", label=label, **style)
    chance = np.geomspace(min(1 / len(scored.noise) for scored in curves.values()), 1)
    panel.plot(chance, chance, color="grey", linewidth=0.8, label="Chance")
    panel.set(xscale="log", xlabel="False positive rate", ylabel="True positive rate", ylim=(0, 1.02))
    panel.legend(loc="lower right", fontsize=9)


def draw_rates(panel: Any, points: list[tuple[float, Estimate]], label: str, index: int) -> None:
    x, (value, low, high) = [point[0] for point in points], np.array([point[1] for point in points]).T
    errors = np.maximum([value - low, high - value], 0)
    panel.errorbar(x, value, errors, capsize=2, label=label, **STYLES[index % len(STYLES)])
    panel.set(ylabel="True positive rate")
    panel.legend(fontsize=9)


def draw_efficiency(panel: Any, column: str, curves: Mapping[str, tuple[Scored, float]]) -> None:
    """TPR against a source's column, for each scored set at its own FPR."""
    label, logarithmic = _AXES[column]
    for index, (name, (scored, fpr)) in enumerate(curves.items()):
        if len(scored.signals) and (found := scored.found(fpr)) is not None:
            draw_rates(panel, efficiency(scored.sources[column], found, logarithmic), name, index)
    panel.set(xlabel=label)
    if logarithmic:
        logarithmic_x(panel)


def _found_and_missed(scored: Scored, fpr: float, found: np.ndarray) -> Figure:
    figure, (left, right) = canvas(2)
    mass, snr = scored.sources["mass_msun"], scored.sources["snr"]
    left.scatter(
        mass[found],
        snr[found],
        s=max(8, min(22, 4000 / len(mass))),
        color=STYLES[0]["color"],
        alpha=0.8,
        linewidths=0,
        label="Found",
    )
    left.scatter(mass[~found], snr[~found], s=16, color=STYLES[1]["color"], marker="x", linewidths=1, label="Missed")
    logarithmic_x(left)
    left.set(xlabel=_AXES["mass_msun"][0], ylabel="SNR", title=f"At {100 * fpr:g} % FPR")
    left.legend(loc="upper right", framealpha=0.95)
    if found.any():
        masses, median, farthest = reach(scored.sources, found).T
        right.plot(masses, farthest, label="Farthest source found", **STYLES[0])
        right.plot(masses, median, label="Median of those found", **STYLES[1])
        right.legend()
    right.set(yscale="log", xlabel=_AXES["mass_msun"][0], ylabel="Distance (Gpc)", title="Reach")
    right.set_xlim(left.get_xlim())
    logarithmic_x(right)
    return figure


def _bands(snr: np.ndarray) -> dict[str, np.ndarray]:
    """The three fullest bands of SNR. They are √2 apart, and so include the paper's 50, 70 and 100."""
    steps = np.rint(2 * np.log2(snr / 50))
    every, counts = np.unique(steps, return_counts=True)
    fullest = np.sort(every[np.argsort(-counts, kind="stable")[:3]])
    return {f"SNR near {(70 if step % 2 else 50) * 2 ** (step // 2):g}": steps == step for step in fullest}


def efficiency_sections(scored: Scored) -> list[Section]:
    resolved = [(fpr, found) for fpr in FPRS[:2] if (found := scored.found(fpr)) is not None]
    if not resolved:
        return [Section("Efficiency", "There are too few noise records to set a threshold at 10 % FPR.")]
    figure, panels = canvas(2, 2)
    curves = {f"{100 * fpr:g} % FPR": (scored, fpr) for fpr, _ in resolved}
    for panel, column in zip(panels, ("snr", "relative_amplitude", "mass_msun"), strict=False):
        draw_efficiency(panel, column, curves)
    fpr, found = resolved[-1]
    snr, near = scored.sources["snr"], abs(np.log10(scored.sources["mass_msun"]) - 6) < 0.5
    draw_efficiency(panels[3], "spin", {name: (scored.where(near & band), fpr) for name, band in _bands(snr).items()})
    panels[3].set_title(f"Within a factor of 3 of $10^6$ solar masses, {100 * fpr:g} % FPR", fontsize=10)
    return [
        Section("TPR against SNR, amplitude, mass and spin", "Bars are 95 % intervals.", figures=[figure]),
        Section("Found and missed", figures=[_found_and_missed(scored, fpr, found)]),
    ]


def roc_figure(curves: Mapping[str, Scored]) -> Figure:
    figure, (panel,) = canvas(height=4.2)
    draw_roc(panel, curves)
    return figure


def performance_sections(models: Mapping[str, Scored]) -> list[Section]:
    """The rates and the ROC of the models side by side, then each one's efficiency."""
    text = "Brackets hold 95 % intervals. Each threshold comes from the noise records alone."
    sections = [
        Section("Detection rates", text, [{"Model": name} | rates_row(scored) for name, scored in models.items()]),
        Section("ROC", figures=[roc_figure({label_of(name): scored for name, scored in models.items()})]),
    ]
    for name, scored in models.items():
        suffix = f": {name}" if len(models) > 1 else ""
        sections += [replace(section, heading=section.heading + suffix) for section in efficiency_sections(scored)]
    return sections
