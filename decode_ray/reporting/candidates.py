"""The sections of a file's page that list its sources, with a zoomed panel for each EMRI."""

from typing import Any

import numpy as np
import scipy.fft
from matplotlib.figure import Figure

from decode_ray.conditioning import Conditioned
from decode_ray.config.physics import DAY_S, Sampling
from decode_ray.detection.candidates import Candidate
from decode_ray.detection.scan import Verdict
from decode_ray.reporting.page import BLUE, RED, Section, canvas

_MOST_PANELS = 30
_STEPS_PER_COLUMN, _FEWEST_COLUMNS, _BINS = 12, 4, 24  # the bins are those to either side of the track


def _row(number: int, candidate: Candidate) -> dict[str, object]:
    finding, plunge = candidate.finding, candidate.finding.plunge
    times_s, frequencies_hz = finding.tracks[0].path()
    return {
        "Number": number,
        "Seems to be": finding.kind.value,
        "Could be": ", ".join(finding.could_be),
        "False-alarm probability": f"{candidate.false_alarm_probability:.2g}",
        "SNR in its tracks": f"{finding.snr:.0f}",
        "Tracks": len(finding.tracks),
        "Loudest (mHz)": f"{1e3 * frequencies_hz[0]:.4f}–{1e3 * frequencies_hz[-1]:.4f}",
        "Days": "{:.0f}–{:.0f}".format(*(candidate.start_s + times_s[[0, -1]]) / DAY_S),
        "Plunge (day)": f"{(candidate.start_s + plunge.time_s) / DAY_S:.1f} ± {plunge.error_s / DAY_S:.1f}"
        if plunge
        else "",
    }


def _shown(window: Conditioned, candidate: Candidate) -> np.ndarray:
    """The whitened record, with its glitches if the loudest track lies in them."""
    is_cut = window.mostly_cut(candidate.finding.tracks[0].edges_s)
    return window.uncut if is_cut and window.uncut is not None else window.white


def _zoom(panel: Any, white: np.ndarray, candidate: Candidate, cadence_s: float) -> None:
    """The power about the loudest track. With its chirp taken out, a long segment gathers it into one bin."""
    track = candidate.finding.tracks[0]
    columns = max(len(track.powers) // _STEPS_PER_COLUMN, _FEWEST_COLUMNS)
    edges = (track.path(columns + 1)[0] / cadence_s).astype(int)
    turns, power = track.spline.antiderivative(), np.zeros((2 * _BINS + 1, columns))
    for column, samples in enumerate(map(np.arange, edges[:-1], edges[1:])):
        spectrum = scipy.fft.fft(white[:, samples] * np.exp(-2j * np.pi * turns(samples * cadence_s)), norm="ortho")
        power[:, column] = (abs(spectrum.take(np.arange(-_BINS, _BINS + 1), axis=1, mode="wrap")) ** 2).mean(axis=0)
    days, bins = (candidate.start_s + edges * cadence_s) / DAY_S, np.arange(-_BINS, _BINS + 2) - 0.5
    mesh = panel.pcolormesh(days, bins, power, vmin=0, vmax=10, cmap="Greys")
    panel.set(xlabel="Days", ylabel="Fourier bins from the loudest track")
    panel.grid(False)
    panel.figure.colorbar(mesh, label="Power over that of noise")


def _figure(number: int, candidate: Candidate, verdict: Verdict, sampling: Sampling) -> Figure:
    figure, (tracks, zoom) = canvas(2, height=3.2)
    for rank, track in enumerate(candidate.finding.tracks):
        times_s, frequencies_hz = track.path()
        tracks.plot(
            (candidate.start_s + times_s) / DAY_S, 1e3 * frequencies_hz, color=BLUE if rank else RED, linewidth=1
        )
    plunge = candidate.finding.plunge
    if plunge and plunge.time_s < sampling.duration_s:
        tracks.axvline((candidate.start_s + plunge.time_s) / DAY_S, color="black", linestyle=":", label="Plunge")
        tracks.legend()
    tracks.set(title=f"Candidate {number}", xlabel="Days", ylabel="Frequency (mHz)")
    zoom.set_visible(is_held := candidate.start_s == verdict.loudest.start_s)  # over eight years make several windows
    if is_held:
        _zoom(zoom, _shown(verdict.loudest, candidate), candidate, sampling.cadence_s)
    return figure


def candidate_sections(verdict: Verdict, sampling: Sampling) -> list[Section]:
    """None for a record in which no source is listed."""
    sections, emris = [], list(enumerate(verdict.candidates, start=1))
    if emris:
        text = "Days are on the file's own clock. Each panel on the right follows the red track of the one on its left."
        figures = [_figure(*pair, verdict, sampling) for pair in emris[:_MOST_PANELS]]
        sections.append(Section("EMRI candidates", text, [_row(*pair) for pair in emris], figures))
    if verdict.other_sources:
        rows = [_row(*pair) for pair in enumerate(verdict.other_sources, start=len(emris) + 1)]
        sections.append(Section("Other sources", "These are significant, but are not detections of an EMRI.", rows))
    return sections
