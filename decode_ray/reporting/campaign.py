"""The sections of a campaign's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from decode_ray.evaluation.efficiency import efficiency
from decode_ray.evaluation.rates import Estimate
from decode_ray.reporting.page import STYLES, Section, canvas, logarithmic_x, settings_table
from decode_ray.reporting.performance import draw_rates

_AXES = {
    "snr": ("SNR", True),
    "mass_msun": ("Black hole's redshifted mass (solar masses)", True),
    "compact_mass_msun": ("Companion's redshifted mass (solar masses)", True),
    "spin": ("Black hole's spin", False),
    "e0": ("Eccentricity at the start", False),
    "y0": ("Cosine of the inclination", False),
    "plunge_years": ("Time of plunge (years)", False),
}
_MOST_LISTED = 200


def _summary(result: Mapping[str, Any], total: float) -> Section:
    number, fraction, alarms = (result[key] for key in ("number_detected", "detected_fraction", "false_alarms"))
    rows = {
        "Sources in the campaign": result["sources"],
        "Not simulated": len(result["failures"]),
        "Below the SNR cut": result["below_snr_cut"],
        "Injected": result["injected"],
        "Without a verdict": result["no_verdict"],
        "Found": result["found"],
        "Listed more than once": result["doubled"],
        "Share of the injected that was found": Estimate(**fraction).percent() if fraction else "none was injected",
        f"Number detected, of {total:g} such sources": "{expected:.1f} ({low:.1f}–{high:.1f})".format(**number),
        f"False alarms, in {result['noise_records']} records of noise": Estimate(**alarms).percent()
        if alarms
        else "not measured",
    }
    text = (
        f"A source is found if its record is detected at a false-alarm probability of {result['fpr']:g}, and, with a "
        "model that gives tracks, if its best candidate lies on that source. Brackets hold 95 % intervals. That of "
        "the number detected is Poisson's, and so holds the chance of which sources the Universe has."
    )
    return Section("Number detected", text, [{"Quantity": name, "Value": value} for name, value in rows.items()])


def _fractions(sources: Mapping[str, np.ndarray], found: np.ndarray) -> Section:
    figure, panels = canvas(2, 4, height=2.8, sharey=True)
    for panel, (column, (label, logarithmic)) in zip(panels, _AXES.items(), strict=False):
        if (known := sources[column] > (0 if logarithmic else -np.inf)).any():
            draw_rates(panel, efficiency(sources[column][known], found[known], logarithmic), "Injected sources", 0)
            if logarithmic:
                logarithmic_x(panel)
        panel.set(xlabel=label, ylabel="Detected fraction", ylim=(-0.02, 1.02))
    panels[-1].set_visible(False)
    return Section(
        "Detected fraction", "Each panel holds all the injected sources, whatever their SNR.", figures=[figure]
    )


def _horizons(rows: Sequence[Mapping[str, float]]) -> Section:
    if not rows:
        return Section("Horizon redshift", "It needs both found and missed sources, at SNRs near the threshold.")
    figure, (panel,) = canvas()
    for style, (key, label) in zip(
        STYLES, (("median_redshift", "Median source"), ("greatest_redshift", "Best source")), strict=False
    ):
        panel.plot([row["mass_msun"] for row in rows], [row[key] for row in rows], label=label, **style)
    panel.set(xlabel=_AXES["mass_msun"][0], ylabel="Horizon redshift")
    logarithmic_x(panel)
    panel.legend(fontsize=9)
    names = ("Redshifted mass", "Sources", "SNR at which half are found", "Median horizon", "Greatest horizon")
    table = [dict(zip(names, (f"{value:.3g}" for value in row.values()), strict=True)) for row in rows]
    text = "The redshift at which each source would be found half of the time, by the fitted selection function."
    return Section("Horizon redshift", text, table, [figure])


def campaign_sections(
    result: Mapping[str, Any],
    total: float,
    sources: Mapping[str, np.ndarray],
    found: np.ndarray,
    settings: Mapping[str, object],
) -> list[Section]:
    sections = [
        _summary(result, total),
        *([_fractions(sources, found)] if len(found) else []),
        _horizons(result["horizons"]),
    ]
    if failures := [{"Source": one["row"], "Reason": one["reason"]} for one in result["failures"]]:
        text = f"These count as missed. The first {_MOST_LISTED} are here, and all are in the table."
        sections.append(Section("Sources that could not be simulated", text, failures[:_MOST_LISTED]))
    return [*sections, Section("Settings", table=settings_table(settings))]
