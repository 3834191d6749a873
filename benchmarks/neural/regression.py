"""Neural predictivity: how well a linear map from a layer predicts each unit's response to held-out stimuli."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch

from striate.benchmarks.measurement import Measurement, Note, ScoreArrays
from striate.benchmarks.metrics import METRICS, SPATIAL
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.benchmarks.metrics.backend import CPU, convert_to_tensor, get_float64_device, run_with_host_fallback
from striate.benchmarks.metrics.bootstrap import (
    STATISTICS_VERSION,
    build_measurement,
    estimate_uncertainty,
    sample_unit_indices,
)
from striate.benchmarks.metrics.ceilings import compute_explained_variance
from striate.benchmarks.metrics.correlation import (
    aggregate_correlations,
    compute_standard_error,
    correlate_units,
    nan_mean,
    nan_median,
)
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.reliability import compute_reliability, find_incomplete_units
from striate.benchmarks.metrics.ridge import cross_validate_ridge
from striate.benchmarks.metrics.spatial import PooledMaps, cross_validate_spatial
from striate.benchmarks.metrics.splits import Split, make_inner_splits, make_stimulus_splits, remove_test_duplicates
from striate.benchmarks.neural.details import NeuralDetails, UnitGroupSummary
from striate.benchmarks.neural.noise_ceiling import NoiseCeiling
from striate.benchmarks.neural.recording import Recording
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError

MIN_SPLIT_SIZE = 3  # the minimum number of stimuli for a correlation
MAX_LEVELS_WITH_INTERVALS = 50  # a unit label with more levels gets no per-level bootstrap


class Fit(NamedTuple):
    """One layer's held-out predictions.

    Attributes:
        predictions: One array for each split, (test stimuli, units).
        alphas: The ridge penalty that each split selected, if the metric selects one.
        training_scores: The layer's merit within each split's training stimuli, if the metric estimates it.
        device: The device that computed the fit, on which its bootstrap runs too.
    """

    predictions: list[np.ndarray]
    alphas: list[float] | None = None
    training_scores: list[float] | None = None
    device: torch.device = CPU


def fit_splits(
    metric: str,
    features: Kernel | PooledMaps,
    responses: np.ndarray,
    splits: Sequence[Split],
    is_scored: np.ndarray | bool = True,
    alphas: Sequence[float] = (),
) -> Fit:
    """Fit `responses` on each split's training stimuli, and predict its test stimuli, on the device of `features`.

    Args:
        metric: The name of a `RegressionMetric`.
        features: The layer's pooled maps for the metric spatial, and otherwise its kernel.
        responses: The regression targets, (stimuli, units).
        splits: The training and test indices of each fit.
        is_scored: Whether each split scores each unit, (splits, units). The predictions are NaN for other units, and
            for units that are constant on the training stimuli.
        alphas: Penalties that replace a ridge metric's defaults.
    """
    is_varying = np.stack([_find_varying_units(responses, split.train) for split in splits])
    is_fitted = is_scored & is_varying
    if not is_fitted.any(1).all():
        raise StriateError("No unit is left to fit in some split. Lower `min_reliability`, or check `responses`.")
    device = get_float64_device(features.device) if METRICS[metric].supports_devices else CPU
    return run_with_host_fallback(
        partial(_fit_on_device, metric, features, responses, splits, is_fitted, alphas), device
    )


def _fit_on_device(
    metric: str,
    features: Kernel | PooledMaps,
    responses: np.ndarray,
    splits: Sequence[Split],
    is_fitted: np.ndarray,
    alphas: Sequence[float],
    device: torch.device,
) -> Fit:
    """Compute `fit_splits` on `device`, for the units where `is_fitted`, (splits, units)."""
    features = features.to(device)
    fitted_mask = convert_to_tensor(is_fitted, device)
    arguments = convert_to_tensor(responses, device), splits, fitted_mask
    selected_alphas = training_scores = None
    if isinstance(features, PooledMaps):
        predictions, training_scores = cross_validate_spatial(features, *arguments)
    elif metric == "ridgecv":
        alpha_grid = torch.tensor(alphas, dtype=torch.float64) if alphas else ALPHAS
        fits = cross_validate_ridge(features, *arguments, alpha_grid)
        predictions = [fit.predictions for fit in fits]
        selected_alphas = [fit.alpha for fit in fits]
    else:
        predictions = METRICS[metric].function(features, *arguments, *alphas)
    for predicted, is_unfitted in zip(predictions, ~fitted_mask, strict=True):
        predicted.masked_fill_(is_unfitted, torch.nan)
    return Fit([predicted.cpu().numpy() for predicted in predictions], selected_alphas, training_scores, device)


def predict_held_out(
    metric: str, kernel: Kernel, responses: np.ndarray, splits: Sequence[Split], is_scored: np.ndarray | bool = True
) -> list[np.ndarray]:
    """Return the predictions of `fit_splits`."""
    return fit_splits(metric, kernel, responses, splits, is_scored).predictions


def _find_varying_units(responses: np.ndarray, stimulus_indices: np.ndarray) -> np.ndarray:
    """Return whether each unit's response varies over the stimuli at `stimulus_indices`, (units,)."""
    # Comparing two stimuli decides most units without copying the array.
    is_varying = responses[stimulus_indices[0]] != responses[stimulus_indices[-1]]
    undecided_units = np.flatnonzero(~is_varying)
    is_varying[undecided_units] = np.ptp(responses[np.ix_(stimulus_indices, undecided_units)], axis=0) > 0
    return is_varying


def correlate_held_out(predictions: Sequence[np.ndarray], responses: np.ndarray, splits: Sequence[Split]) -> np.ndarray:
    """Return Pearson's r between each split's `predictions` and its test `responses`, (splits, units)."""
    pairs = zip(predictions, splits, strict=True)
    return np.stack([correlate_units(predicted, responses[split.test]) for predicted, split in pairs])


def _aggregate_raw(correlations: np.ndarray) -> float:
    """Return the mean over splits of the median over units of `correlations`, (splits, units)."""
    raw = float(aggregate_correlations(correlations))
    if np.isnan(raw):
        raise IncompatibleModelError("no unit has predictions and responses that both vary on the test stimuli")
    return raw


def _build_splits(recording: Recording) -> list[Split]:
    """Return the recording's fixed split, or Brain-Score's splits without the duplicates of their test stimuli."""
    groups = recording.split_groups
    is_test = recording.is_test
    if groups.max() < 2:
        raise StriateError(
            f"Cross-validation requires at least 3 groups of stimuli; got {groups.max() + 1}. Use finer `groups`."
        )
    if is_test is None:
        return [remove_test_duplicates(split, recording.duplicate_groups) for split in make_stimulus_splits(groups)]
    split = Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))
    if min(map(len, split)) < MIN_SPLIT_SIZE:
        raise StriateError(
            f"`split` must give at least {MIN_SPLIT_SIZE} training and {MIN_SPLIT_SIZE} test images; "
            f"got {len(split.train)} and {len(split.test)}."
        )
    if np.isin(groups[split.test], groups[split.train]).any():
        raise StriateError("`groups` has a group with both training and test images under `split`. Omit one option.")
    return [split]


class RegressionScorer:
    """Brain-Score's cross-validated regression on one recording.

    Attributes:
        responses: The mean over repeats, (stimuli, units).
        groups: The index of each stimulus's bootstrap group, (stimuli,).
        splits: The training and test stimuli of each fit.
        is_scored: Whether each split scores each unit, (splits, units).
    """

    can_sketch = True

    def __init__(self, recording: Recording, metric: str, min_reliability: float | None = None) -> None:
        """Build the splits, and select the units that each scores.

        Args:
            recording: The session, without unusable stimuli and units.
            metric: The name of a `RegressionMetric`.
            min_reliability: Each split excludes the units with a lower reliability on its training stimuli.
        """
        self.recording = recording
        self.metric = metric
        self.uses_positions = metric == SPATIAL
        self.min_reliability = min_reliability
        self.responses = recording.means
        self.groups = recording.bootstrap_groups
        self.splits = recording.splits or _build_splits(recording)
        test_count = min(len(split.test) for split in self.splits)
        if test_count < MIN_SPLIT_SIZE:
            raise StriateError(
                f"A test split has {test_count} stimuli; at least {MIN_SPLIT_SIZE} are required. "
                "Add distinct images, or use finer `groups`."
            )
        self.is_scored = self._find_reliable_units()

    def with_recording(self, recording: Recording) -> "RegressionScorer":
        """Return a scorer with the same `is_scored` for other responses of these units to these stimuli."""
        scorer = RegressionScorer(recording, self.metric)
        scorer.is_scored = self.is_scored
        return scorer

    def _find_reliable_units(self) -> np.ndarray:
        """Return `is_scored`, estimated on each split's training stimuli so that no test data leak into it."""
        if self.min_reliability is None:
            return np.ones((len(self.splits), self.responses.shape[1]), dtype=bool)
        trials = self.recording.trials
        reliabilities = np.stack([nan_mean(compute_reliability(trials[split.train]), 0) for split in self.splits])
        if np.isnan(reliabilities).all():
            raise StriateError(
                "`min_reliability` requires repeated trials of the training stimuli; they have none. Omit it."
            )
        return reliabilities >= self.min_reliability

    @cached_property
    def _noise_ceiling(self) -> NoiseCeiling | None:
        reliability = self.recording.reliability
        return NoiseCeiling(reliability, self.is_scored) if reliability.trials.shape[-1] > 1 else None

    def compute_ceiling(self) -> float | None:
        """Return the noise ceiling, or None without repeats or if it is not clearly above zero."""
        return self._ceiling_of_all_units

    @cached_property
    def _ceiling_of_all_units(self) -> float | None:
        return self._compute_ceiling(is_selected=True)

    def _compute_ceiling(self, is_selected: np.ndarray | bool) -> float | None:
        """Return the ceiling of the selected units, or the fixed ceiling of a Brain-Score benchmark."""
        if self._noise_ceiling:
            return self._noise_ceiling.compute_ceiling(is_selected)
        protocol = self.recording.protocol
        return protocol.ceiling if protocol and protocol.ceiling > 0 else None

    def fit(self, features: Kernel | PooledMaps) -> Fit:
        """Return the held-out predictions of the layer that has these `features` on this session's stimuli."""
        protocol = self.recording.protocol
        alphas = protocol.alphas if protocol else ()
        if protocol is None or protocol.fit_responses is None:
            return fit_splits(self.metric, features, self.responses, self.splits, self.is_scored, alphas)
        compute_fit = partial(
            fit_splits, self.metric, features, protocol.fit_responses, self.splits, self.is_scored, alphas
        )
        if isinstance(features, PooledMaps):
            return compute_fit()
        # Brain-Score's time bins all fit the same responses, so they share one fit.
        return features.memoize((id(protocol.fit_responses), self.metric), compute_fit)

    def compute_raw(self, fit: Fit) -> float:
        """Return the mean over splits of the median over units of the held-out Pearson r."""
        return _aggregate_raw(correlate_held_out(fit.predictions, self.responses, self.splits))

    def compute_score(self, fit: Fit) -> float:
        """Return the signed raw² / ceiling, or the raw value if there is no ceiling."""
        return self._normalize_correlations(correlate_held_out(fit.predictions, self.responses, self.splits))

    def _normalize_correlations(self, correlations: np.ndarray) -> float:
        """Return the score for held-out `correlations`, (splits, units)."""
        raw = _aggregate_raw(correlations)
        protocol = self.recording.protocol
        if protocol and protocol.unit_ceilings is not None:
            return math.copysign(nan_mean(correlations[0] ** 2 / protocol.unit_ceilings, 0), raw)
        return compute_explained_variance(raw, self.compute_ceiling())

    @cached_property
    def _inner_splits(self) -> tuple[list[Split], np.ndarray]:
        """The folds within every split's training stimuli, and the index of the split that each belongs to."""
        folds, outer_indices = [], []
        for outer_index, outer in enumerate(self.splits):
            for fold in make_inner_splits(outer, self.groups):
                folds.append(fold)
                outer_indices.append(outer_index)
        return folds, np.array(outer_indices)

    def compute_training_scores(self, features: Kernel | PooledMaps, fit: Fit) -> np.ndarray:
        """Return the layer's cross-validated raw value within each split's training stimuli, (splits,).

        For a large population, it is estimated on a sample of the units. The metric spatial has its own estimate.
        """
        if isinstance(features, PooledMaps):
            return np.array(fit.training_scores)
        folds, outer_indices = self._inner_splits
        unit_indices = np.flatnonzero(self.is_scored.any(0))
        unit_indices = unit_indices[sample_unit_indices(len(unit_indices))]
        responses = self.responses[:, unit_indices]
        is_scored = self.is_scored[outer_indices][:, unit_indices]
        predictions = predict_held_out(self.metric, features, responses, folds, is_scored)
        scores = nan_median(correlate_held_out(predictions, responses, folds))
        return np.array([nan_mean(scores[outer_indices == index], 0) for index in range(len(self.splits))])

    def measure_selected(self, fits: Sequence[Fit]) -> Measurement:
        """Score each split with the fit of the layer that it selected."""
        return self.measure(Fit([fit.predictions[index] for index, fit in enumerate(fits)], device=fits[0].device))

    def measure(self, fit: Fit) -> Measurement:
        """Return the score of `fit`, with its interval and its breakdown by split and by unit label."""
        correlations = correlate_held_out(fit.predictions, self.responses, self.splits)
        raw = _aggregate_raw(correlations)
        score_arrays = self._build_score_arrays(fit, correlations)
        score = self._normalize_correlations(correlations)
        measurement = build_measurement(raw, score_arrays, score, self.compute_ceiling(), fit.device)
        per_split = nan_median(correlations)
        if len(per_split) > 1:
            measurement = replace(measurement, error=compute_standard_error(per_split))
        details: NeuralDetails = {
            "units": correlations.shape[1],
            "per_split": per_split.tolist(),
            "by_label": self._summarize_by_label(score_arrays, fit.device),
        }
        if fit.alphas:
            details["alpha_per_split"] = fit.alphas
        if self.min_reliability is not None:
            details["unreliable_units_per_split"] = (~self.is_scored).sum(1).tolist()
        if self._uses_variance_reliability():
            details["statistics_version"] = STATISTICS_VERSION
        return measurement.with_details(details, self._list_notes(raw))

    def _uses_variance_reliability(self) -> bool:
        """Return whether any unit's reliability is estimated from trial variance instead of split halves."""
        if self._noise_ceiling and self._noise_ceiling.reliability.is_incomplete.any():
            return True
        return self.min_reliability is not None and bool(find_incomplete_units(self.recording.trials).any())

    def _build_score_arrays(self, fit: Fit, correlations: np.ndarray) -> ScoreArrays:
        """Return the predictions and responses of all splits, concatenated along the test stimuli."""
        test_stimuli = np.concatenate([split.test for split in self.splits])
        test_sizes = [len(split.test) for split in self.splits]
        score_arrays = {
            "kind": np.array("predictions"),
            "groups": self.groups,
            "stimulus": test_stimuli,
            "split": np.repeat(np.arange(len(self.splits)), test_sizes),
            "predicted": np.concatenate(fit.predictions),
            "observed": self.responses[test_stimuli],
            "correlations": correlations,
            "stimulus_names": np.array(self.recording.stimuli.names),
            "unit_names": self.recording.units.astype(str),
        }
        for name, labels in self.recording.unit_labels.items():
            score_arrays[f"label_{name}"] = labels.astype(str)
        if self._noise_ceiling:
            score_arrays["reliability"] = nan_mean(self._noise_ceiling.reliability.by_split, 0)
        return score_arrays

    def _list_notes(self, raw: float) -> list[Note]:
        notes = self._noise_ceiling.list_notes(self.compute_ceiling()) if self._noise_ceiling else []
        if self.compute_ceiling() is not None and raw < 0:
            text = "The raw value is negative, and the score keeps its sign, which Brain-Score's would not."
            notes.append(Note(text))
        if self.min_reliability is not None:
            dropped_counts = (~self.is_scored).sum(1)
            count_range = f"{dropped_counts.min()}–{dropped_counts.max()}"
            notes.append(Note(f"Splits left out {count_range} units of reliability below {self.min_reliability:g}."))
        return notes

    def _summarize_by_label(
        self, score_arrays: ScoreArrays, device: torch.device
    ) -> dict[str, dict[str, UnitGroupSummary]]:
        """Return the score of the units that share each level of each unit label."""
        summaries = {}
        for name, labels in self.recording.unit_labels.items():
            levels = dict.fromkeys(labels)
            with_interval = len(levels) <= MAX_LEVELS_WITH_INTERVALS
            summaries[name] = {
                str(level): self._summarize_units(score_arrays, labels == level, with_interval, device)
                for level in levels
            }
        return summaries

    def _summarize_units(
        self, score_arrays: ScoreArrays, is_selected: np.ndarray, with_interval: bool, device: torch.device
    ) -> UnitGroupSummary:
        """Return the score of the units where `is_selected`, (units,)."""
        correlations = score_arrays["correlations"][:, is_selected]
        raw = float(aggregate_correlations(correlations))
        ceiling = self._compute_ceiling(is_selected)
        interval = error = None
        if np.isfinite(raw) and with_interval:
            selected_arrays = score_arrays
            if not is_selected.all():
                selected_arrays = {name: score_arrays[name] for name in ("kind", "groups", "stimulus", "split")}
                selected_arrays |= {name: score_arrays[name][:, is_selected] for name in ("predicted", "observed")}
            interval = estimate_uncertainty([selected_arrays], device=device).compute_interval(raw)
        if np.isfinite(raw) and len(correlations) > 1:
            error = compute_standard_error(nan_median(correlations))
        return {
            "units": int(is_selected.sum()),
            "score": compute_explained_variance(raw, ceiling),
            "raw": raw,
            "interval": interval,
            "ceiling": ceiling,
            "error": error,
        }
