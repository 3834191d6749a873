"""The tuning benchmarks: the similarity of model and macaque distributions, averaged over tuning properties."""

from collections.abc import Sequence

import numpy as np

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import compute_confidence_interval
from striate.benchmarks.metrics.correlation import nan_median
from striate.benchmarks.tuning.details import PropertySummary, TuningDetails
from striate.benchmarks.tuning.distributions import (
    Histogram,
    average_similarities,
    load_published_histograms,
)
from striate.benchmarks.tuning.session import TuningSession, record_session
from striate.benchmarks.tuning.unit_counts import MIN_RELIABLE_UNIT_COUNT

REPLICATE_COUNT = 400  # of the bootstrap over units
SAMPLES_PER_REPLICATE = 50
MIN_DOUBLING_RATIO = 0.5  # the F2/F0 above which a unit may count as frequency-doubling


class TuningExperiment:
    """The comparison of a layer's central units with the published histograms of `property_names`."""

    def __init__(self, property_names: Sequence[str]) -> None:
        self.histograms = {name: load_published_histograms()[name] for name in property_names}

    def compute_ceiling(self) -> float:
        """Return the mean of the histograms' ceilings."""
        return float(np.mean([histogram.compute_ceiling() for histogram in self.histograms.values()]))

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the mean similarity over the properties, with a bootstrap interval over units."""
        session = record_session(source, str(layer))
        unit_count = len(session.unit_indices)
        probabilities = np.full(unit_count, 1 / unit_count)
        bootstrap_weights = np.random.default_rng(0).multinomial(unit_count, probabilities, REPLICATE_COUNT)
        summaries = {}
        replicates = []
        for name, histogram in self.histograms.items():
            values = session.compute_property(name)
            summaries[name], property_replicates = _compare_property(histogram, values, bootstrap_weights)
            replicates.append(property_replicates)
        raw = float(np.mean([summary["raw"] for summary in summaries.values()]))
        bootstrap_error = float(np.mean(replicates, axis=0).std(ddof=1))
        ceiling = self.compute_ceiling()
        notes = []
        if unit_count < MIN_RELIABLE_UNIT_COUNT:
            notes.append(Note(f"Only {unit_count} units responded to gratings."))
        return Measurement(
            layer=layer,
            score=raw / ceiling,
            raw=raw,
            ceiling=ceiling,
            error=float(np.mean([summary["error"] for summary in summaries.values()])),
            interval=compute_confidence_interval(raw, bootstrap_error),
            details=dict(_build_details(session, summaries)),
            notes=tuple(notes),
        )


def _compare_property(
    histogram: Histogram, values: np.ndarray, bootstrap_weights: np.ndarray
) -> tuple[PropertySummary, np.ndarray]:
    """Compare the (units,) `values` of one property with `histogram`.

    Returns:
        The summary, and the (replicates,) similarities under the (replicates, units) `bootstrap_weights`.
    """
    generator = np.random.default_rng(1)
    membership = np.eye(len(histogram.counts) + 1)[histogram.assign_bins(values)]  # (units, bins + 1)
    unit_counts = membership.sum(0)
    similarities = histogram.sample_similarities(unit_counts, generator)
    raw = float(average_similarities(similarities))
    summary = PropertySummary(
        raw=raw,
        error=float(np.nanstd(similarities)) if raw else 0.0,
        ceiling=histogram.compute_ceiling(),
        median=float(nan_median(values)),
        counts=unit_counts[:-1].astype(int).tolist(),
        undefined=int(unit_counts[-1]),
    )
    resampled = histogram.sample_similarities(bootstrap_weights @ membership, generator, SAMPLES_PER_REPLICATE)
    return summary, average_similarities(resampled)


def _build_details(session: TuningSession, summaries: dict[str, PropertySummary]) -> TuningDetails:
    unit_count = len(session.unit_indices)
    details = TuningDetails(
        properties=summaries,
        units=unit_count,
        unresponsive_units=session.probed_unit_count - unit_count,
        highest_frequency=float(session.frequencies[-1]),
    )
    if "modulation_ratio" in summaries:
        # A unit that squares a filter's output is modulated at twice the drift rate, so F1/F0 classes it as complex.
        f1_ratios = session.compute_property("modulation_ratio")
        f2_ratios = session.compute_property("second_harmonic_ratio")
        is_doubling = (f2_ratios > f1_ratios) & (f2_ratios > MIN_DOUBLING_RATIO)
        details["median_f2_f0"] = float(np.median(f2_ratios))
        details["frequency_doubling_units"] = int(is_doubling.sum())
    return details
