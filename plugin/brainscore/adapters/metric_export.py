"""striate's metrics behind Brain-Score's `Metric` interface, registered as `striate-pls` and so on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from brainscore_core.metrics import Metric, Score
from brainscore_core.supported_data_standards.brainio.assemblies import NeuroidAssembly, walk_coords
from brainscore_vision.metric_helpers import transformations

from striate.benchmarks.metrics import METRICS, SimilarityMetric
from striate.benchmarks.metrics.correlation import aggregate_correlations, compute_standard_error, nan_median
from striate.benchmarks.metrics.kernel import Kernel, compute_kernel
from striate.benchmarks.metrics.similarity import compute_cosine
from striate.benchmarks.metrics.splits import Split
from striate.benchmarks.neural.regression import correlate_held_out, predict_held_out
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError


def build_native_splits(splitter: transformations.Split, assembly: NeuroidAssembly) -> list[Split]:
    """Return the splits of Brain-Score's `splitter` as row indices of `assembly`."""
    split_values, native_splits = splitter.build_splits(assembly)
    row_values = assembly[splitter._split_coord].values
    if len(np.unique(row_values)) == len(row_values) and not splitter._unique_split_values:
        return [Split(train, test) for train, test in native_splits]

    # The indices refer to values of the split coordinate, which several rows may share.
    values = np.asarray(split_values.values)
    splits = []
    for train, test in native_splits:
        train_rows = np.flatnonzero(np.isin(row_values, values[train]))
        test_rows = np.flatnonzero(np.isin(row_values, values[test]))
        splits.append(Split(train_rows, test_rows))
    return splits


def get_neuroid_coords(assembly: NeuroidAssembly) -> dict[str, Any]:
    """Return the coordinates of the neuroid dimension, in the form that xarray's constructors take."""
    return {name: (dims, values) for name, dims, values in walk_coords(assembly) if dims == ("neuroid",)}


class StriateMetric(Metric):
    """Adapter that compares two (presentation, neuroid) assemblies, whose rows are matched by `stimulus_id`.

    Args:
        metric: The name of a striate metric.
        crossvalidation_kwargs: As for Brain-Score's `pls`.
    """

    def __init__(self, metric: str, crossvalidation_kwargs: Mapping[str, object] | None = None) -> None:
        self.metric = metric
        self._splitter = transformations.Split(**{"train_size": 0.9, **(crossvalidation_kwargs or {})})

    def __call__(self, source: NeuroidAssembly, target: NeuroidAssembly) -> Score:
        """Score the model activations `source` against the recorded responses `target`."""
        source = source.transpose("presentation", "neuroid")
        target = target.transpose("presentation", "neuroid")
        responses = np.array(target.values, dtype=np.float64)
        if not np.isfinite(responses).all():
            raise StriateError(
                f"`target` must be finite; got {np.count_nonzero(~np.isfinite(responses))} missing or infinite "
                "responses. Average the repetitions first."
            )
        try:
            kernel = self._compute_source_kernel(source, target["stimulus_id"].values)
            if isinstance(METRICS[self.metric], SimilarityMetric):
                return self._score_similarity(kernel, responses)
            return self._score_regression(kernel, responses, target)
        except IncompatibleModelError as error:
            raise IncompatibleModelError(f"Cannot score `source`: {error}.") from None

    def _score_similarity(self, kernel: Kernel, responses: np.ndarray) -> Score:
        compute_pairs, vectorize, _ = METRICS[self.metric].function()
        source_vector = vectorize(compute_pairs(kernel))
        target_vector = vectorize(compute_pairs(compute_kernel(torch.from_numpy(responses))))
        return Score(compute_cosine(source_vector, target_vector))

    def _score_regression(self, kernel: Kernel, responses: np.ndarray, target: NeuroidAssembly) -> Score:
        """Return the cross-validated correlation, with the (split, neuroid) correlations in `attrs["raw"]`."""
        stratification_coord = self._splitter._stratification_coord
        if stratification_coord and not hasattr(target, stratification_coord):
            raise StriateError(
                f"`target` has no coordinate {stratification_coord!r}. "
                "Set `stratification_coord` in `crossvalidation_kwargs`."
            )
        splits = build_native_splits(self._splitter, target)
        predictions = predict_held_out(self.metric, kernel, responses, splits)
        correlations = correlate_held_out(predictions, responses, splits)

        coords = get_neuroid_coords(target) | {"split": range(len(splits))}
        unit_scores = Score(correlations, coords=coords, dims=["split", "neuroid"])
        score = Score(float(aggregate_correlations(correlations)))
        score.attrs["raw"] = unit_scores.isel(neuroid=np.argsort(target["neuroid_id"].values))  # Brain-Score's order
        score.attrs["error"] = Score(compute_standard_error(nan_median(correlations)))
        return score

    def _compute_source_kernel(self, source: NeuroidAssembly, target_ids: np.ndarray) -> Kernel:
        """Return the kernel of `source`, with its rows in the order of `target_ids`."""
        source_ids = source["stimulus_id"].values
        if len(set(source_ids)) < len(source_ids) or sorted(source_ids) != sorted(target_ids):
            raise StriateError(
                f"`source` and `target` must have the same stimulus_ids, once each; got {len(source_ids)} and "
                f"{len(target_ids)} rows. Average the repetitions first."
            )
        features = source.values
        if (source_ids != target_ids).any():
            target_ranks = np.argsort(np.argsort(target_ids))
            features = features[np.argsort(source_ids)[target_ranks]]
        dtype = None
        # The iteration at which PLS stops depends on the last digits, so agreement to 1e-5 needs float64 at any size.
        if self.metric == "pls" or features.dtype == np.float64:
            dtype = torch.float64
        elif isinstance(METRICS[self.metric], SimilarityMetric):  # no matrix is inverted, so rounding stays small
            dtype = torch.float32
        return compute_kernel(torch.from_numpy(np.require(features, requirements=["C", "W"])), dtype)
