"""The page on one file, as `detect` saw it."""

import numpy as np
from matplotlib.figure import Figure

from decode_ray.config.physics import DAY_S, Sampling
from decode_ray.detection.scan import Verdict
from decode_ray.features.conditioning import gaps, red_noise
from decode_ray.features.record import CLEAN_BAND
from decode_ray.reporting.page import BLUE, RED, Section, canvas


def _log_bands(power: np.ndarray, lowest: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Edges, and the mean over the last axis between them."""
    edges = np.unique(np.geomspace(lowest, CLEAN_BAND * power.shape[-1], count).astype(int))
    return edges, np.add.reduceat(power, edges, axis=-1)[..., :-1] / np.diff(edges)


def _spectrum_figure(verdict: Verdict, channels: np.ndarray, sampling: Sampling) -> Figure:
    window = verdict.loudest
    figure, (spectrum, coverage) = canvas(1, 2, height=2.6, height_ratios=[5, 1])
    figure.set_figwidth(10)
    runs = gaps.usable(window.weight[: channels.shape[1]] > 0)
    flat = red_noise.flattened(channels, runs, window.shelves)
    edges, measured = _log_bands(abs(np.fft.rfft(gaps.bridged(flat, runs, sampling.samples)[0])) ** 2, 16, 4000)
    fitted = window.gain[0, edges[:-1]].astype(float) ** -2
    fitted *= np.median(measured / fitted)
    scale = np.var(flat[0, window.weight[: flat.shape[1]] > 0]) / (measured @ np.diff(edges) / sampling.duration_s)
    scale = scale / red_noise.response(window.shelves, edges[:-1] / sampling.samples) ** 2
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
            bars = [(start / DAY_S, (stop - start) / DAY_S) for start, stop in spans_s]
            coverage.broken_barh(bars, (0, 1), color=colour, label=label)
    coverage.set(xlim=(0, sampling.duration_s / DAY_S), yticks=[], xlabel="Days from the window's start", ylabel="Gaps")
    coverage.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=9)
    return figure


def _spectrogram_figure(verdict: Verdict, sampling: Sampling) -> Figure:
    figure, (panel,) = canvas(height=5.5)
    figure.set_figwidth(10)
    segments = verdict.loudest.white.reshape(2, 64, -1)
    length = segments.shape[-1]
    edges, power = _log_bands((abs(np.fft.rfft(segments)) ** 2).mean(axis=0) / length, 2, 900)
    days = np.linspace(0, sampling.duration_s / DAY_S, 65)
    excess = ((power - 1) * np.sqrt(2 * np.diff(edges))).T
    mesh = panel.pcolormesh(days, (edges - 0.5) / (length * sampling.cadence_s), excess, vmin=0, vmax=5, cmap="Greys")
    for number, track in enumerate(verdict.tracks, start=1):
        times_s, frequencies_hz = track.path()
        panel.plot(times_s / DAY_S, frequencies_hz, color=RED, linewidth=1, linestyle=(0, (4, 4)))
        panel.annotate(
            number,
            (times_s[0] / DAY_S, frequencies_hz[0]),
            xytext=(2 + 9 * number, 2),
            textcoords="offset points",
            color=RED,
        )
    panel.set(yscale="log", xlabel="Days from the window's start", ylabel="Frequency (Hz)")
    panel.grid(False)
    figure.colorbar(mesh, label="Excess power of A and E (σ)")
    return figure


def verdict_sections(
    verdict: Verdict, channels: np.ndarray, sampling: Sampling, influence: tuple[np.ndarray, np.ndarray]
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
    lines = [
        {"Frequency (mHz)": f"{1e3 * line.frequency_hz:.5f}", "SNR": f"{line.snr:.0f}"}
        for line in verdict.loudest.listed_lines
    ]
    tracks = [
        {
            "Track": number,
            "Days": f"{track.start_s / DAY_S:.0f}–{track.stop_s / DAY_S:.0f}",
            "Starts at (mHz)": f"{1e3 * track.frequency_hz:.5f}",
            "Drift (Hz/s)": f"{track.drift_hz_s:.2e}",
            "Significance (σ)": f"{track.significance:.1f}",
        }
        for number, track in enumerate(verdict.tracks, start=1)
    ]
    drivers, (panel,) = canvas(height=2.8)
    drivers.set_figwidth(10)
    panel.stairs(influence[1], influence[0], fill=True, color=BLUE)
    panel.set(xscale="log", xlabel="Frequency (Hz)", ylabel="Part of the score")
    return [
        Section("Verdict", table=[row]),
        Section("Spectrum and gaps", figures=[_spectrum_figure(verdict, channels, sampling)]),
        Section(
            "Spectrogram",
            "The whitened record, with noise in its gaps. Noise alone gives tracks of up to about 2 σ.",
            tracks,
            [_spectrogram_figure(verdict, sampling)],
        ),
        Section(
            "Frequencies that drove the score",
            "Integrated gradients, from the mean of noise to this record.",
            figures=[drivers],
        ),
        Section("Steady lines, set aside", "" if lines else "None.", lines),
    ]
