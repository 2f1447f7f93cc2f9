"""The sections of the page that `estimate` writes, and those that it adds to a campaign's."""

from collections.abc import Mapping, Sequence
from typing import Any

import corner
import numpy as np
import scipy.signal
from matplotlib.figure import Figure
from scipy import stats

from decode_ray.config.physics import DAY_S
from decode_ray.evaluation import recovery
from decode_ray.evaluation.efficiency import efficiency
from decode_ray.evaluation.rates import Estimate
from decode_ray.inference.parameters import NAMES
from decode_ray.inference.sources import Estimated
from decode_ray.reporting.page import BLUE, RED, STYLES, Section, canvas
from decode_ray.reporting.performance import draw_rates

_LABELS = {
    "log_mass": "ln M",
    "log_compact_mass": "ln μ",
    "spin": "Spin",
    "e_plunge": "Last e",
    "x_plunge": "Last x",
    "plunge_s": "Plunge (s)",
    "theta_s": "Colatitude",
    "phi_s": "Longitude",
    "view": "View",
    "log_distance": "ln distance",
}
_DRAWN_HARMONICS = 12


def _corner(samples: np.ndarray, best: np.ndarray) -> Figure:
    """Each value is shown as its difference from the best fit's, in a round unit."""
    places = [NAMES.index(name) for name in _LABELS]
    offsets = (samples - best)[:, places]
    powers = np.floor(np.log10(offsets.std(axis=0) + 1e-300)).astype(int)
    labels = [f"{label}\n/ $10^{{{power}}}$" for label, power in zip(_LABELS.values(), powers, strict=True)]
    figure = Figure(figsize=(11, 11))
    figure.subplots(len(places), len(places))
    style = {"plot_datapoints": False, "smooth": 1, "levels": (0.5, 0.9), "max_n_ticks": 3, "quiet": True}
    corner.corner(
        offsets / 10.0**powers, labels=labels, color=BLUE, fig=figure, label_kwargs={"size": 9}, labelpad=0.15, **style
    )
    figure.subplots_adjust(left=0.1, bottom=0.1)
    for panel in figure.axes:
        panel.tick_params(labelsize=7)
    return figure


def _harmonics(one: Estimated) -> Figure:
    numbers, times_s, frequencies_hz, snrs, matched_snrs = one.fit.loudest_harmonics(_DRAWN_HARMONICS)
    cadence_s, white = one.fit.observed.record.cadence_s, one.fit.observed.window.white
    drift = np.median(abs(np.gradient(frequencies_hz[0], times_s)))
    length = 2 ** round(np.log2(np.clip(1.5 / np.sqrt(drift + 1e-30), 1e4, np.ptp(times_s) / 12) / cadence_s))
    first, stop = int(times_s[0] / cadence_s), int(1.03 * times_s[-1] / cadence_s)
    at_hz, at_s, power = scipy.signal.spectrogram(
        white[:, first:stop], 1 / cadence_s, "hann", length, length // 2, detrend=False
    )
    band = (at_hz > 0.9 * frequencies_hz.min()) & (at_hz < 1.05 * np.quantile(frequencies_hz, 0.9, axis=1).max())
    power, pooled = power.mean(axis=0)[band] / (2 * cadence_s), max(1, band.sum() // 300)
    power = np.maximum.reduceat(power, np.arange(0, len(power), pooled))
    days, lines = (one.candidate.start_s + first * cadence_s + at_s) / DAY_S, (one.candidate.start_s + times_s) / DAY_S
    figure, (tracks, bars) = canvas(2, height=4.5, width_ratios=[3, 2])
    level, labels = np.median(power), [str(tuple(row)) for row in numbers.tolist()]
    tracks.pcolormesh(days, 1e3 * at_hz[band][::pooled], power, vmin=level, vmax=level + 7, cmap="Greys")
    tracks.set(
        title="Fitted harmonics (m, k, n)", xlabel="Days", ylabel="Frequency (mHz)", ylim=1e3 * at_hz[band][[0, -1]]
    )
    tracks.grid(False)
    for rank, (label, hz) in enumerate(zip(labels, frequencies_hz, strict=True)):
        tracks.plot(lines, 1e3 * hz, color=RED, linewidth=0.7)
        place = len(lines) * (1 + rank % 6) // 12
        tracks.annotate(label, (lines[place], 1e3 * hz[place]), fontsize=7, color=BLUE, va="bottom")
    bars.barh(labels, snrs, color=RED, alpha=0.5, label="Fit")
    bars.errorbar(matched_snrs, labels, xerr=1, fmt="o", color="black", markersize=3, label="Record")
    bars.set(title="Each harmonic's SNR", xlabel="SNR", ylim=(len(labels) - 0.5, -0.5))
    bars.legend()
    return figure


def fit_figures(one: Estimated) -> list[Figure]:
    figures = [_harmonics(one)] if one.fit.solutions else []
    if one.fit.posterior is not None:
        figures.append(_corner(one.fit.posterior.samples, one.fit.solutions[0].values))
    return figures


def _candidate(number: int, figures: Sequence[Figure], row: Mapping[str, Any]) -> list[Section]:
    text = "It converged. The ranges hold 90 % of the posterior."
    if not row["converged"]:
        text = f"It did not converge, since {row['reason']}. The ranges are what its tracks support."
    values = (row["source"] or {}) | {"plunge_s": row["plunge_s"]}
    table = [
        {
            "Key": name,
            "Best fit": f"{values[name]:.10g}" if values.get(name) is not None else "",
            "Range": "{:.10g} to {:.10g}".format(*row["ranges"][name]) if name in row["ranges"] else "",
        }
        for name in values | row["ranges"]
    ]
    if row["converged"]:
        text += " The corner plot shows differences from the best fit, with contours at 50 and 90 %."
    rivals = [
        {"Log-likelihood below the best": f"{row['log_likelihood'] - rival['log_likelihood']:.1f}"}
        | {
            name: f"{rival['source'][name]:.6g}"
            for name in ("mass_msun", "compact_mass_msun", "spin", "e0", "y0", "theta_s", "phi_s")
        }
        for rival in row["rivals"]
    ]
    main = Section(f"Candidate {number}: SNR {row['snr']:.1f}", text, table, figures)
    return [main, *([Section(f"Rivals of candidate {number}", table=rivals)] if rivals else [])]


def estimate_sections(figures: Sequence[Sequence[Figure]], rows: Sequence[Mapping[str, Any]]) -> list[Section]:
    pairs = enumerate(zip(figures, rows, strict=True), start=1)
    return [section for number, pair in pairs for section in _candidate(number, *pair)] or [
        Section("Candidates", "None.")
    ]


def _probabilities(panel: Any, rows: recovery.Rows) -> None:
    levels, count = np.linspace(0, 1, 201), max(len(recovery.ranks(rows, "spin")), 1)
    panel.fill_between(
        levels, *np.array(stats.binom.interval(0.95, count, levels)) / count, color="#dddddd", label="95 % band"
    )
    for index, (name, label) in enumerate(_LABELS.items()):
        style = {"color": STYLES[index % len(STYLES)]["color"], "linestyle": "-" if index < len(STYLES) else "--"}
        panel.plot(
            levels,
            np.searchsorted(np.sort(recovery.ranks(rows, name)), levels, "right") / count,
            label=label,
            linewidth=1,
            **style,
        )
    panel.set(xlabel="Posterior probability below a value", ylabel="Share of sources with the truth below it")
    panel.legend(fontsize=7)


def recovery_figure(rows: recovery.Rows) -> Figure:
    figure, (rates, probabilities) = canvas(2, height=4.2)
    snrs = np.array([row["snr"] for row in rows])
    draw_rates(rates, efficiency(snrs, np.array([row["found"] for row in rows])), "Found", 1)
    draw_rates(rates, efficiency(snrs, np.array(list(map(recovery.is_recovered, rows)))), "Recovered", 0)
    rates.set(xlabel="SNR", ylabel="Share of the injected sources", ylim=(-0.02, 1.02))
    _probabilities(probabilities, rows)
    return figure


def recovery_sections(result: Mapping[str, Any], rows: recovery.Rows) -> list[Section]:
    def shown(value: object) -> str:
        return Estimate(**value).percent() if isinstance(value, dict) else "" if value is None else f"{value:.3g}"

    names = {
        "recovered_fraction": f"Recovered, with an overlap of {recovery.RECOVERED} or more",
        "converged": "Converged",
        "converged_wrongly": f"Converged, with an overlap under {recovery.WRONG}",
        "ranges_hold": "Candidates whose tracks' ranges hold both masses",
        "median_estimate_seconds": "Median seconds of one core",
    }
    titles = ("Median error", "90th percentile", "Median bias", "Truth within the 90 % interval", "P of uniform ranks")
    errors = [
        {"Parameter": _LABELS[row["parameter"]]} | dict(zip(titles, map(shown, list(row.values())[1:]), strict=True))
        for row in result["parameters"]
    ]
    totals = [{"Quantity": label, "Value": shown(result[name])} for name, label in names.items()]
    text = "On the right is the P–P plot of the recovered sources' posteriors."
    return [
        Section("Parameters recovered", text, totals, [recovery_figure(rows)] if rows else []),
        Section("Errors of the recovered sources", table=errors),
    ]
