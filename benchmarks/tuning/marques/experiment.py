"""A Marques2020 benchmark: the similarity of the model's and macaque V1's distributions of one property."""

from functools import lru_cache

import numpy as np

from striate.benchmarks.activations.response_source import ResponseSource
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics.bootstrap import (
    DRAW_COUNT,
    build_replicate_arrays,
    compute_bootstrap_error,
    compute_confidence_interval,
)
from striate.benchmarks.metrics.correlation import nan_median
from striate.benchmarks.tuning.details import MarquesDetails, PropertySummary
from striate.benchmarks.tuning.distributions import Histogram, average_similarities
from striate.benchmarks.tuning.marques.stimuli import BLANK, ORIENTATION_GRATINGS, PHASES, Grating
from striate.benchmarks.tuning.marques.studies import STUDIES, PropertyValues
from striate.benchmarks.tuning.marques.unit_selection import CentredUnitRecorder
from striate.benchmarks.tuning.rates import RateTransform
from striate.benchmarks.tuning.unit_counts import MIN_RELIABLE_UNIT_COUNT
from striate.model_zoo.utils.errors import IncompatibleModelError
from striate.model_zoo.utils.hashing import hash_array

SAMPLE_COUNT = 20_000  # Brain-Score draws 1,000, unseeded. More samples only stabilize the third decimal.
SAMPLES_PER_REPLICATE = 20


class MarquesSession:
    """The firing rates of one layer's selected units. Each grating set is presented when it is first needed.

    Attributes:
        baseline_rates: The (units,) rates for the blank screen.
    """

    def __init__(self, source: ResponseSource, layer: str) -> None:
        self._recorder = CentredUnitRecorder(source, layer)
        self._responses_by_set: dict[int, np.ndarray] = {}
        orientation_responses = self._record_set(ORIENTATION_GRATINGS)
        blank_responses = self._recorder.record_responses([BLANK])[:, 0]
        peak_responses = orientation_responses.reshape(len(blank_responses), -1, len(PHASES)).mean(2).max(1)
        self._rate_transform = RateTransform(blank_responses, peak_responses)
        self.baseline_rates = self._rate_transform(blank_responses)

    def compute_properties(self, study_name: str) -> PropertyValues:
        """Return the values of each property of a study, for the units that respond to its gratings."""
        study = STUDIES[study_name]
        rates = self._rate_transform(self._record_set(study.gratings))
        with np.errstate(invalid="ignore", divide="ignore"):  # for silent units, which the study excludes
            return study.compute_properties(rates, self.baseline_rates)

    def _record_set(self, gratings: list[Grating]) -> np.ndarray:
        """Return the (units, gratings) responses to one of the constant grating sets, recording them once."""
        if id(gratings) not in self._responses_by_set:
            self._responses_by_set[id(gratings)] = self._recorder.record_responses(gratings)
        return self._responses_by_set[id(gratings)]


@lru_cache(maxsize=1)
def _record_session(source: ResponseSource, layer: str) -> MarquesSession | IncompatibleModelError:
    """Return the session of `layer`, or the error that prevents one.

    The benchmarks run consecutively on one layer. An error takes as long to find as a session, so it is cached too.
    """
    try:
        return MarquesSession(source, layer)
    except IncompatibleModelError as error:
        return error


class MarquesExperiment:
    """The comparison of one property of one study with its published `histogram`."""

    def __init__(self, study_name: str, property_name: str, histogram: Histogram) -> None:
        self.study_name = study_name
        self.property_name = property_name
        self.histogram = histogram

    def compute_ceiling(self) -> float:
        """Return the similarity of the published histogram to samples from itself."""
        return self.histogram.compute_ceiling(SAMPLE_COUNT)

    def measure(self, source: ResponseSource, layer: str | None) -> Measurement:
        """Return the similarity, with a bootstrap interval over the macaque cells and the model's units."""
        session = _record_session(source, str(layer))
        if isinstance(session, IncompatibleModelError):
            raise session
        values = session.compute_properties(self.study_name)[self.property_name]
        if not len(values):
            raise IncompatibleModelError(
                f"No unit of {layer} responds to the gratings of {self.study_name}. Choose another `layer`."
            )
        unit_counts = self.histogram.count_values(values)
        similarities = self.histogram.sample_similarities(unit_counts, np.random.default_rng(0), SAMPLE_COUNT)
        raw = float(average_similarities(similarities))
        ceiling = self.compute_ceiling()
        replicates = self._bootstrap_similarity(unit_counts)
        score_arrays = build_replicate_arrays(replicates, "the monkeys' cells and each model's units")
        summary = PropertySummary(
            median=float(nan_median(values)), counts=unit_counts[:-1].tolist(), undefined=int(unit_counts[-1])
        )
        details = MarquesDetails(
            properties={self.property_name: summary}, units=len(values), units_on_centre=len(session.baseline_rates)
        )
        notes = []
        if len(values) < MIN_RELIABLE_UNIT_COUNT:
            notes.append(Note(f"Only {len(values)} units met the inclusion criteria."))
        return Measurement(
            layer=layer,
            score=raw / ceiling,
            raw=raw,
            ceiling=ceiling,
            error=float(np.nanstd(similarities)) if raw else 0.0,
            interval=compute_confidence_interval(raw, compute_bootstrap_error([score_arrays])),
            details=dict(details),
            notes=tuple(notes),
            score_arrays=score_arrays,
        )

    def _bootstrap_similarity(self, unit_counts: np.ndarray) -> np.ndarray:
        """Return (replicates,) similarities, resampling the macaque cells and the (bins + 1,) `unit_counts`.

        All models share the resampled cells, which pairs their replicates. Their units are independent, so the seed
        for those depends on the counts.
        """
        cell_counts = np.array(self.histogram.counts)
        cell_count = cell_counts.sum()
        resampled_cells = np.random.default_rng(0).multinomial(cell_count, cell_counts / cell_count, DRAW_COUNT)
        generator = np.random.default_rng(int(hash_array(unit_counts)[:8], 16))
        unit_count = unit_counts.sum()
        resampled_units = generator.multinomial(unit_count, unit_counts / unit_count, DRAW_COUNT)
        similarities = self.histogram.sample_similarities(
            resampled_units, generator, SAMPLES_PER_REPLICATE, resampled_cells
        )
        return average_similarities(similarities)
