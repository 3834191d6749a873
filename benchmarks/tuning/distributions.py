"""Brain-Score's distribution similarity between a model's units and a published histogram, with seeded sampling."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

DEFAULT_HISTOGRAM_FILE = "histograms.json"
DEFAULT_SAMPLE_COUNT = 1000
MAX_EMPTY_SAMPLE_FRACTION = 0.1


@dataclass(frozen=True)
class Histogram:
    """The published distribution of one tuning property in macaque V1.

    Attributes:
        source: The publication.
        unit: The property's unit of measurement.
        edges: The (bins + 1,) bin edges.
        counts: The (bins,) cell counts.
        undefined: The number of recorded cells for which the property is undefined.
    """

    source: str
    unit: str
    edges: list[float]
    counts: list[int]
    undefined: int

    def assign_bins(self, values: np.ndarray) -> np.ndarray:
        """Return the bin index of each value: an outer bin if it is out of range, and an extra last bin if NaN."""
        bin_count = len(self.counts)
        indices = np.searchsorted(self.edges, values, side="right") - 1
        return np.where(np.isnan(values), bin_count, indices.clip(0, bin_count - 1))

    def count_values(self, values: np.ndarray) -> np.ndarray:
        """Return the (bins + 1,) counts of `values`. The last entry counts the NaNs."""
        return np.bincount(self.assign_bins(values), minlength=len(self.counts) + 1)

    def sample_similarities(
        self,
        unit_counts: np.ndarray,
        generator: np.random.Generator,
        sample_count: int = DEFAULT_SAMPLE_COUNT,
        reference_counts: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return 1 − D/Dmax for random samples of units, where D is the Kolmogorov–Smirnov distance.

        Args:
            unit_counts: The (…, bins + 1) counts of model units, with the undefined ones last.
            generator: The source of randomness.
            sample_count: The number of samples. Each has as many units as the publication has cells.
            reference_counts: (…, bins) counts that replace the published ones.

        Returns:
            The (samples, …) similarities. A sample in which the property is never defined gives NaN.
        """
        defined_cell_count = sum(self.counts)
        probabilities = unit_counts / unit_counts.sum(-1, keepdims=True)
        shape = (sample_count, *probabilities.shape[:-1])
        samples = generator.multinomial(defined_cell_count + self.undefined, probabilities, shape)
        if reference_counts is None:
            reference_counts = np.array(self.counts)
        reference_cdf = np.cumsum(reference_counts, axis=-1) / defined_cell_count
        cumulative_counts = samples[..., :-1].cumsum(-1)
        with np.errstate(invalid="ignore"):
            sample_cdf = cumulative_counts / cumulative_counts[..., -1:]
            distance = np.abs(sample_cdf - reference_cdf).max(-1)
        # The distance is largest with all the mass in the first bin, or in the last.
        max_distance = np.maximum(1 - reference_cdf[..., 0], reference_cdf[..., -2])
        return 1 - distance / max_distance

    def compute_ceiling(self, sample_count: int = DEFAULT_SAMPLE_COUNT) -> float:
        """Return the mean similarity between the histogram and samples from itself."""
        cell_counts = np.array([*self.counts, self.undefined])
        similarities = self.sample_similarities(cell_counts, np.random.default_rng(0), sample_count)
        return float(average_similarities(similarities))


def average_similarities(similarities: np.ndarray) -> np.ndarray:
    """Return the mean of (samples, …) `similarities`, or 0 where over a tenth of the samples are NaN."""
    is_empty = np.isnan(similarities)
    mean = np.nansum(similarities, 0) / (~is_empty).sum(0).clip(1)
    return np.where(is_empty.mean(0) > MAX_EMPTY_SAMPLE_FRACTION, 0, mean)


@cache
def load_published_histograms(file_name: str = DEFAULT_HISTOGRAM_FILE) -> dict[str, Histogram]:
    """Return the histograms in `file_name`, which is relative to this package, by property name."""
    records = json.loads((Path(__file__).parent / file_name).read_text(encoding="utf-8"))
    return {name: Histogram(**record) for name, record in records.items()}
