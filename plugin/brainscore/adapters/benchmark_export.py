"""A striate benchmark as a Brain-Score `Benchmark`."""

import math
from functools import cached_property

from brainscore_core.metrics import Score
from brainscore_vision.benchmarks import BenchmarkBase
from brainscore_vision.model_interface import BrainModel

from striate.benchmarks.base import REGIONS, Benchmark, MeasurementJob
from striate.benchmarks.catalogue import apply_options, get_family, load_experiment
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.presentation.references import get_bibtex
from striate.benchmarks.results import Result
from striate.brainscore.adapters.model_import import BrainModelResponseSource
from striate.scoring.layer_search import ensure_layer_map
from striate.scoring.model_handle import ModelHandle
from striate.scoring.runner import score_model


class StriateBenchmark(BenchmarkBase):
    """Adapter that scores any `BrainModel` with the same code as `striate.score`."""

    def __init__(self, benchmark: Benchmark) -> None:
        bibtex = get_bibtex(benchmark.citations, [get_family(benchmark).presenter.bibtex])
        parent = benchmark.region or "engineering"
        super().__init__(benchmark.id, None, benchmark.version, parent=parent, bibtex=bibtex)
        self.benchmark = benchmark
        self.region = benchmark.region

    @cached_property
    def ceiling(self) -> Score:
        """The noise ceiling. It is NaN if the data define none, and the score is then the raw value."""
        return _convert_to_score(load_experiment(self.benchmark).compute_ceiling())

    def __call__(self, candidate: BrainModel) -> Score:
        """Score `candidate`. A `StriateCommitment` takes the fast path, and any other model is a black box."""
        benchmark = self.benchmark
        if benchmark.is_leaderboard_column:
            benchmark = apply_options(benchmark, {})  # a column with unpinned images downloads and hashes them
        handle = getattr(candidate, "striate_handle", None)
        if handle is not None:
            handle = handle.renew_identity()
            result = score_model(handle, benchmark, self._find_layer_override(candidate))
            return _build_native_score(result, result.notes)

        job = MeasurementJob(benchmark, BrainModelResponseSource(candidate), self.region, resolve_layer=str)
        (measurement,) = get_family(self.benchmark).measure([job])
        notes = [note.text for note in (*self.benchmark.notes, *measurement.notes)]
        return _build_native_score(measurement, notes)

    def _find_layer_override(self, commitment: BrainModel) -> str | None:
        """Return the layer that the caller assigned to the region, or None if it is still the mapped layer."""
        if self.region not in REGIONS:
            return None
        handle: ModelHandle = commitment.striate_handle
        committed_layer = commitment.layer_model.region_layer_map[self.region]
        mapped_layer = ensure_layer_map(handle, [self.region]).layers[self.region]
        return None if committed_layer == mapped_layer else committed_layer


def _build_native_score(measurement: Result | Measurement, notes: list[str]) -> Score:
    """Return the score with the raw value, the ceiling and the uncertainty in its `attrs`."""
    raw = _convert_to_score(measurement.raw)
    raw.attrs["error"] = measurement.error
    score = _convert_to_score(measurement.score)
    score.attrs.update(
        raw=raw,
        error=measurement.error,
        ceiling=_convert_to_score(measurement.ceiling),
        interval=tuple(measurement.interval),
        notes=notes,
        details=measurement.details,
    )
    return score


def _convert_to_score(value: float | None) -> Score:
    return Score(math.nan if value is None else value)
