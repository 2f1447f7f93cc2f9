"""How the detection rate depends on the source."""

from dataclasses import dataclass

import numpy as np

from decode_ray.evaluation.rates import Estimate, proportion, threshold

SOURCE_COLUMNS = ("snr", "relative_amplitude", "mass_msun", "spin", "distance_gpc")


@dataclass(frozen=True)
class Scored:
    """A detector's scores on one split."""

    signals: np.ndarray
    noise: np.ndarray
    sources: dict[str, np.ndarray]  # the signals' columns: snr, mass_msun and so on

    @classmethod
    def of(cls, columns: dict[str, np.ndarray]) -> "Scored":
        """From rows of both classes, with `score` and `label` among their columns."""
        is_signal = columns["label"] == 1
        sources = {name: values[is_signal] for name, values in columns.items()}
        return cls(sources.pop("score"), columns["score"][~is_signal], sources)

    def found(self, fpr: float) -> np.ndarray | None:
        level = threshold(self.noise, fpr)
        return None if level is None else self.signals > level

    def where(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.signals[chosen], self.noise, {name: values[chosen] for name, values in self.sources.items()})


def bins(values: np.ndarray, logarithmic: bool) -> list[np.ndarray]:
    """Masks of up to ten bins of equal width, without those that hold nothing."""
    count = int(np.clip(len(values) // 20, 2, 10))
    scaled = np.log(values) if logarithmic else values
    which = np.digitize(scaled, np.linspace(scaled.min(), scaled.max(), count + 1)[1:-1]) if len(values) else values
    return [which == index for index in np.unique(which)]


def efficiency(values: np.ndarray, found: np.ndarray, logarithmic: bool = False) -> list[tuple[float, Estimate]]:
    """The median value and the share found, in up to ten bins."""
    masks = bins(values, logarithmic)
    return [(float(np.median(values[mask])), proportion(int(found[mask].sum()), int(mask.sum()))) for mask in masks]


def reach(sources: dict[str, np.ndarray], found: np.ndarray) -> np.ndarray:
    """Rows of mass, and the median and greatest distance in Gpc at which a source of that mass was found."""
    mass, distance = sources["mass_msun"][found], sources["distance_gpc"][found]
    masks = bins(mass, logarithmic=True)
    return np.array([[np.median(mass[mask]), np.median(distance[mask]), distance[mask].max()] for mask in masks])
