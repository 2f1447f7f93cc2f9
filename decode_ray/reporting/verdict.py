"""The page on one file, as `detect` saw it."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from decode_ray.conditioning import gaps, red_noise
from decode_ray.config.physics import DAY_S, Sampling
from decode_ray.detection.scan import Verdict
from decode_ray.reporting.candidates import candidate_sections
from decode_ray.reporting.page import BLUE, RED, Section, canvas
from decode_ray.simulation.record import CLEAN_BAND

_DAYS = "Days on the file's own clock"
_BEYOND_NOISE = 3.0  # σ
_STRONG: dict[str, Any] = {"color": RED, "linewidth": 1.5}
_WEAK: dict[str, Any] = {"color": BLUE, "linewidth": 0.8, "linestyle": ":"}


def _log_bands(power: np.ndarray, lowest: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Edges, and the mean over the last axis between them."""
    edges = np.unique(np.geomspace(lowest, CLEAN_BAND * power.shape[-1], count).astype(int))
    return edges, np.add.reduceat(power, edges, axis=-1)[..., :-1] / np.diff(edges)


def _spectrum_figure(verdict: Verdict, channels: np.ndarray, sampling: Sampling) -> Figure:
    window = verdict.loudest
    figure, (spectrum, coverage) = canvas(1, 2, height=2.6, height_ratios=[5, 1])
    figure.set_figwidth(10)
    flat = red_noise.flattened(channels, window.runs, window.shelves)
    bridged = gaps.bridged(flat, window.runs, sampling.samples, gaps.scatter(flat, window.runs))
    edges, measured = _log_bands(abs(np.fft.rfft(bridged[0])) ** 2, 16, 4000)
    fitted = window.gain[0, edges[:-1]].astype(float) ** -2
    fitted *= np.median(measured / fitted)
    scale = np.var(flat[0, window.weight[: flat.shape[1]] > 0]) / (measured @ np.diff(edges) / sampling.duration_s)
    scale = scale / abs(red_noise.response(window.shelves, edges[:-1] / sampling.samples)) ** 2
    spectrum.loglog(edges[:-1] / sampling.duration_s, measured * scale, color="#999999", linewidth=0.6, label="Record")
    spectrum.loglog(edges[:-1] / sampling.duration_s, fitted * scale, color="black", linewidth=1, label="Fitted noise")
    if window.listed_lines:
        at_hz = [line.frequency_hz for line in window.listed_lines]
        spectrum.plot(
            at_hz, [0.04] * len(at_hz), "^", color=RED, transform=spectrum.get_xaxis_transform(), label="Removed lines"
        )
    spectrum.set(xlabel="Frequency (Hz)", ylabel="Spectrum of A (file's units² / Hz)")
    spectrum.legend()
    for spans_s, colour, label in (
        (gaps.stretches(window.weight == 0) * sampling.cadence_s, "#999999", "No data"),
        (window.glitches_s, RED, "Glitch"),
    ):
        if len(spans_s):
            bars = [((window.start_s + start) / DAY_S, (stop - start) / DAY_S) for start, stop in spans_s]
            coverage.broken_barh(bars, (0, 1), color=colour, label=label)
    coverage.set(
        xlim=(window.start_s + np.array([0, sampling.duration_s])) / DAY_S, yticks=[], xlabel=_DAYS, ylabel="Gaps"
    )
    coverage.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=9)
    return figure


def _spectrogram_figure(verdict: Verdict, sampling: Sampling) -> Figure:
    figure, (panel,) = canvas(height=5.5)
    figure.set_figwidth(10)
    segments = verdict.loudest.white.reshape(2, 64, -1)
    length = segments.shape[-1]
    edges, power = _log_bands((abs(np.fft.rfft(segments)) ** 2).mean(axis=0) / length, 2, 900)
    start_s = verdict.loudest.start_s
    days = (start_s + np.linspace(0, sampling.duration_s, 65)) / DAY_S
    excess = ((power - 1) * np.sqrt(2 * np.diff(edges))).T
    mesh = panel.pcolormesh(days, (edges - 0.5) / (length * sampling.cadence_s), excess, vmin=0, vmax=5, cmap="Greys")
    for number, track in enumerate(verdict.tracks, start=1):
        times_s, frequencies_hz = track.path()
        on_days, is_strong = (start_s + times_s) / DAY_S, track.significance >= _BEYOND_NOISE
        style = _STRONG | {"linewidth": min(1 + track.significance / 12, 2.5)} if is_strong else _WEAK
        panel.plot(on_days, frequencies_hz, **style)
        # Neighbouring tracks are labelled at different places along their length.
        at = round((len(times_s) - 1) * number / (len(verdict.tracks) + 1))
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": style["color"], "linewidth": 0.6}
        panel.text(
            on_days[at], frequencies_hz[at], number, color=style["color"], ha="center", va="center", size=8, bbox=box
        )
    if verdict.tracks:
        labels = f"{_BEYOND_NOISE:g} σ or more", "Weaker, as noise makes them"
        panel.legend([Line2D([], [], **style) for style in (_STRONG, _WEAK)], labels, loc="lower right", fontsize=9)
    panel.set(yscale="log", xlabel=_DAYS, ylabel="Frequency (Hz)")
    panel.grid(False)
    figure.colorbar(mesh, label="Excess power of A and E (σ)")
    return figure


def _drivers(edges_hz: np.ndarray, parts: np.ndarray) -> Section:
    figure, (panel,) = canvas(height=2.8)
    figure.set_figwidth(10)
    panel.stairs(parts, edges_hz, fill=True, color=BLUE)
    panel.set(xscale="log", xlabel="Frequency (Hz)", ylabel="Part of the score")
    text = "Integrated gradients, from the mean of noise to this record."
    return Section("Frequencies that drove the score", text, figures=[figure])


def verdict_sections(
    verdict: Verdict, channels: np.ndarray, sampling: Sampling, influence: tuple[np.ndarray, np.ndarray] | None
) -> list[Section]:
    """`channels` is the loudest window as it was read, and `influence` is each band's edges and part in the score."""
    summary = verdict.summary()
    row = {
        "Detected": "yes" if verdict.detected else "no",
        "Score": f"{verdict.score:.2f}",
        "False-alarm probability": f"{verdict.false_alarm_probability:.2g}",
        "Windows": verdict.windows,
        "Start of the loudest (s)": f"{summary['window_start_s']:.0f}",
    }
    lines = [{"Frequency (mHz)": f"{1e3 * line.frequency_hz:.5f}", "SNR": f"{line.snr:.0f}"} for line in verdict.lines]
    tracks = [
        {
            "Track": number,
            "Days": f"{track['start_s'] / DAY_S:.0f}–{track['stop_s'] / DAY_S:.0f}",
            "Starts at (mHz)": f"{1e3 * track['frequency_hz']:.5f}",
            "Drift (Hz/s)": f"{track['drift_hz_s']:.2e}",
            "Significance (σ)": f"{track['significance']:.1f}",
        }
        for number, track in enumerate(summary["tracks"], start=1)
    ]
    return [
        Section("Verdict", table=[row]),
        *candidate_sections(verdict, sampling),
        Section("Spectrum and gaps", figures=[_spectrum_figure(verdict, channels, sampling)]),
        Section(
            "Spectrogram",
            "The whitened record, with noise in its gaps. Noise alone gives tracks of up to about 2 σ.",
            tracks,
            [_spectrogram_figure(verdict, sampling)],
        ),
        *([] if influence is None else [_drivers(*influence)]),
        Section("Steady lines, set aside", "" if lines else "None.", lines),
    ]
