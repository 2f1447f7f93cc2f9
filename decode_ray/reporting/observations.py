"""Pictures of one simulated sample."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal
from matplotlib.figure import Figure

from decode_ray.config.physics import DAY_S, Instrument, Sampling
from decode_ray.physics.noise import noise_psd
from decode_ray.reporting.page import BLUE, RED, canvas


def _draw_envelope(panel: Any, series: np.ndarray, cadence_s: float, **style: Any) -> None:
    parts = series[: len(series) // 1024 * 1024].reshape(1024, -1)
    panel.fill_between(np.arange(1024) * parts.shape[1] * cadence_s / DAY_S, parts.min(1), parts.max(1), **style)


def sample_figure(data: np.ndarray, signal: np.ndarray | None, sampling: Sampling, instrument: Instrument) -> Figure:
    """Channel A in time and in frequency, as in the paper's Fig. 1."""
    figure, (in_time, in_frequency) = canvas(2)
    data = data if data is signal else np.nan_to_num(data)  # gaps
    shown = [] if data is signal else [(data, "Noise" if signal is None else "Signal and noise", "#999999")]
    for series, label, colour in shown + ([] if signal is None else [(signal, "Signal", RED)]):
        zoom = 10 ** max(0, int(np.log10(abs(data[0]).max() / abs(series[0]).max())))
        zoomed = label if zoom == 1 else f"{label} × {zoom:g}"
        _draw_envelope(in_time, series[0] * zoom, sampling.cadence_s, color=colour, label=zoomed, linewidth=0.6)
        frequency_hz, psd = scipy.signal.welch(series[0], 1 / sampling.cadence_s, nperseg=len(series[0]) // 32)
        in_frequency.loglog(frequency_hz[1:], psd[1:], color=colour, label=label, linewidth=0.7)
    design = noise_psd(frequency_hz[1:], instrument)
    in_frequency.loglog(frequency_hz[1:], design, color="black", linestyle="--", linewidth=1, label="Noise model")
    in_time.set(xlabel="Time (days)", ylabel="TDI A (fractional frequency)")
    in_frequency.set(xlabel="Frequency (Hz)", ylabel="Power spectral density (1/Hz)", ylim=(design.min() / 1e4, None))
    in_time.legend(loc="upper right", fontsize=9)
    in_frequency.legend(loc="upper center", fontsize=9)
    return figure


def activation_figure(
    maps: Sequence[Sequence[np.ndarray]], inputs: Sequence[np.ndarray], grid_hz: np.ndarray
) -> Figure:
    """The paper's Fig. 5: each block's output for a signal and for noise, on one colour scale a block."""
    figure, panels = canvas(2, 2, sharex=True, sharey="row", height_ratios=[3, 1], height=3.2)
    blocks, hidden = len(maps[0]), len(maps[0][0])
    scales = [np.quantile(np.concatenate(pair), 0.999) or 1 for pair in zip(*maps, strict=True)]
    for column, title in enumerate(("With a signal", "Noise alone")):
        stacked = np.concatenate([block / scale for block, scale in zip(maps[column], scales, strict=True)])
        rows = 0.5 + (np.arange(blocks * hidden) + 0.5) / hidden
        mesh = panels[column].pcolormesh(grid_hz, rows, stacked, vmin=0, vmax=1, cmap="Greys", rasterized=True)
        panels[column].set(title=title, yticks=range(1, blocks + 1), xscale="log")
        panels[column].hlines(np.arange(blocks) + 0.5, grid_hz[0], grid_hz[-1], color=BLUE, linewidth=0.5)
        panels[column].grid(False)
        for channel, name in enumerate("AE"):
            panels[2 + column].plot(
                grid_hz, inputs[column][channel], label=name, linewidth=0.8, color=(BLUE, RED)[channel]
            )
        panels[2 + column].set(xlabel="Frequency (Hz)")
    panels[0].set(ylabel="Block (one row a channel)")
    panels[2].set(ylabel="Whitened spectrum")
    panels[3].legend(fontsize=9)
    figure.colorbar(mesh, ax=panels[:2], label="Activation, relative to the block's highest")
    return figure
