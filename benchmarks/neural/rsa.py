"""Representational similarity analysis: RDM correlation and CKA between a layer and recorded data."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.metrics import METRICS
from striate.benchmarks.metrics.backend import CPU, convert_to_tensor, run_with_host_fallback
from striate.benchmarks.metrics.bootstrap import build_measurement
from striate.benchmarks.metrics.ceilings import MIN_CEILING_Z_SCORE, describe_unreliable_ceiling
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.pairs import select_pairs
from striate.benchmarks.metrics.similarity import SimilaritySteps, compute_cosine
from striate.benchmarks.metrics.splits import make_stimulus_splits
from striate.benchmarks.neural.details import NeuralDetails
from striate.model_zoo.utils.errors import StriateError

MIN_PAIR_COUNT = 10
MIN_SHARED_PAIR_COUNT = 3  # for a correlation
SHUFFLE_COUNT = 30
MAX_SHUFFLED_STIMULI = 200


class CeilingBounds(NamedTuple):
    """The subjects' mean similarity to the pool of the other subjects (`lower`) and of all subjects (`upper`)."""

    lower: float
    upper: float


class RsaScorer:
    """RDM correlation or CKA with each subject, averaged.

    A fit is the layer's vector of stimulus pairs, (pairs,), on the device of its kernel. The subjects' vectors and
    their ceiling do not depend on the model, and stay on the CPU.
    """

    uses_positions = False
    can_sketch = False  # a correlation over features requires each stimulus's exact mean

    def __init__(
        self,
        targets: Sequence[np.ndarray],
        metric: str,
        groups: np.ndarray,
        subjects: Sequence[str] = (),
        pools_ranks: bool = True,
        centres_units: bool = False,
        fixed_ceiling: float | None = None,
    ) -> None:
        """Convert `targets` to the metric's vectors, and build the splits.

        Args:
            targets: Each subject's values, (pairs,). NaN marks a missing pair, which CKA does not allow.
            metric: The name of a `SimilarityMetric`.
            groups: The index of each stimulus's group, (stimuli,). The bootstrap and the splits keep groups together.
            subjects: The subjects' names.
            pools_ranks: As in `Dissimilarities`.
            centres_units: As in `Dissimilarities`.
            fixed_ceiling: The ceiling of a Brain-Score benchmark, used if there is a single subject.
        """
        self.fixed_ceiling = fixed_ceiling
        self.metric = metric
        self.groups = groups
        self.subjects = subjects
        self.centres_units = centres_units
        self.steps: SimilaritySteps = METRICS[metric].function()
        pair_count = min(np.count_nonzero(~np.isnan(target)) for target in targets)
        if pair_count < MIN_PAIR_COUNT:
            raise StriateError(
                f"Each subject requires at least {MIN_PAIR_COUNT} pairs of distinct images; got {pair_count}."
            )
        self.targets = [self._compute_vector(convert_to_tensor(target)) for target in targets]
        self._unranked_targets = None if pools_ranks else targets
        self.splits = make_stimulus_splits(groups, train_size=0.5)  # used only for nested layer selection

    def _compute_vector(self, pairs: Tensor) -> Tensor:
        """Return the vector whose cosine is the metric, with NaN where `pairs` has it."""
        is_known = ~pairs.isnan()
        if is_known.all():
            return self.steps.transform_pairs(pairs)
        vector = torch.full_like(pairs, torch.nan, dtype=torch.float32)
        if is_known.any():
            vector[is_known] = self.steps.transform_pairs(pairs[is_known]).float()
        return vector

    def _compute_similarity(self, first: Tensor, second: Tensor) -> float:
        """Return the metric between two vectors, over the pairs that both have. NaN if those are too few."""

        def compute_on(device: torch.device) -> float:
            x, y = first.to(device), second.to(device)
            cosine = compute_cosine(x, y)
            if not math.isnan(cosine):
                return cosine
            is_known = ~(x.isnan() | y.isnan())
            if is_known.sum() < MIN_SHARED_PAIR_COUNT:
                return math.nan
            return compute_cosine(self.steps.transform_pairs(x[is_known]), self.steps.transform_pairs(y[is_known]))

        return run_with_host_fallback(compute_on, first.device)

    def fit(self, kernel: Kernel) -> Tensor:
        """Return the layer's vector of pairs, which all sessions with the same kernel share."""

        def compute_on(device: torch.device) -> Tensor:
            layer_kernel = kernel.to(device)
            pairs = self.steps.compute_pairs(layer_kernel.centre_units() if self.centres_units else layer_kernel)
            return self.steps.transform_pairs(pairs)

        device = kernel.device if METRICS[self.metric].supports_devices else CPU
        return kernel.memoize((self.metric, self.centres_units), partial(run_with_host_fallback, compute_on, device))

    def compute_raw(self, fit: Tensor) -> float:
        """Return the mean over subjects of the metric."""
        return fmean(self._compute_similarity(fit, target) for target in self.targets)

    def compute_score(self, fit: Tensor) -> float:
        """Return raw / ceiling, or the raw value if there is no ceiling."""
        return self.compute_raw(fit) / (self.compute_ceiling() or 1)

    def compute_ceiling(self) -> float | None:
        """Return the upper bound of the noise ceiling, or None if the subjects do not clearly agree.

        The upper bound is positive even for pure noise, so agreement is tested on the lower bound.
        """
        if len(self.targets) < 2:
            is_positive = self.fixed_ceiling is not None and self.fixed_ceiling > 0
            return self.fixed_ceiling if is_positive else None
        return self._bounds.upper if self._bounds.lower > MIN_CEILING_Z_SCORE * self._null_std else None

    @cached_property
    def _bounds(self) -> CeilingBounds:
        """The lower and upper bounds of the noise ceiling (Nili et al. 2014)."""
        values = np.array(self._unranked_targets or [target.numpy() for target in self.targets], dtype=float)
        is_known = ~np.isnan(values)
        if self._unranked_targets is None and not is_known.all():
            # Subjects with more pairs must not weigh more. Complete ranks stay unscaled, so that ties sum exactly.
            values /= is_known.sum(1, keepdims=True)
        values = np.nan_to_num(values, copy=False)
        totals = values.sum(0)
        subject_counts = is_known.sum(0)
        similarities = []
        with np.errstate(invalid="ignore", divide="ignore"):
            for target, subject_values, subject_is_known in zip(self.targets, values, is_known, strict=True):
                other_means = (totals - subject_values) / (subject_counts - subject_is_known)
                pooled_others = self._compute_vector(convert_to_tensor(other_means))
                similarities.append(self._compute_similarity(pooled_others, target))
            pooled_all = self._compute_vector(convert_to_tensor(totals / subject_counts))
        lower = float(nan_mean(np.array(similarities), 0))
        return CeilingBounds(lower=lower, upper=self.compute_raw(pooled_all))

    @cached_property
    def _null_std(self) -> float:
        """The lower bound's standard deviation for unrelated subjects, from permuting one of two subjects' stimuli."""
        from scipy.spatial.distance import squareform

        generator = np.random.default_rng(0)
        stimulus_indices = np.sort(generator.permutation(len(self.groups))[:MAX_SHUFFLED_STIMULI])
        first, second = (select_pairs(target, stimulus_indices).nan_to_num() for target in self.targets[:2])
        second_matrix = squareform(second.numpy())
        similarities = []
        for _ in range(SHUFFLE_COUNT):
            order = generator.permutation(len(stimulus_indices))
            permuted = squareform(second_matrix[np.ix_(order, order)])
            similarities.append(compute_cosine(first, convert_to_tensor(permuted)))
        return float(np.std(similarities) * np.sqrt(2 / len(self.targets)))

    def _restrict_vector(self, vector: Tensor, stimulus_indices: np.ndarray) -> Tensor:
        """Return the vector for the pairs among the stimuli at the ascending `stimulus_indices`."""

        def compute_on(device: torch.device) -> Tensor:
            return self._compute_vector(select_pairs(vector.to(device), stimulus_indices))

        return run_with_host_fallback(compute_on, vector.device)

    def _compute_mean_similarity(self, vector: Tensor, targets: Sequence[Tensor]) -> float:
        similarities = [self._compute_similarity(vector, target) for target in targets]
        return float(nan_mean(np.array(similarities), 0))

    @cached_property
    def _training_targets(self) -> list[list[Tensor]]:
        """Each subject's vector on the training stimuli of each split."""
        return [self._restrict_targets(split.train) for split in self.splits]

    def _restrict_targets(self, stimulus_indices: np.ndarray) -> list[Tensor]:
        return [self._restrict_vector(target, stimulus_indices) for target in self.targets]

    def compute_training_scores(self, kernel: Kernel, fit: Tensor) -> np.ndarray:
        """Return the layer's score within each split's training half, (splits,)."""
        scores = []
        for split, targets in zip(self.splits, self._training_targets, strict=True):
            scores.append(self._compute_mean_similarity(self._restrict_vector(fit, split.train), targets))
        return np.array(scores)

    def measure_selected(self, fits: Sequence[Tensor]) -> Measurement:
        """Score each split's test half with the layer that its training half selected."""
        scores = []
        for fit, split in zip(fits, self.splits, strict=True):
            test_targets = self._restrict_targets(split.test)
            scores.append(self._compute_mean_similarity(self._restrict_vector(fit, split.test), test_targets))
        # The uncertainty is that of the most frequently selected layer.
        modal_fit = max(fits, key=lambda fit: sum(fit is other for other in fits))
        return self.measure(modal_fit, fmean(scores))

    def measure(self, fit: Tensor, raw: float | None = None) -> Measurement:
        """Return the measurement of `fit`, centred on `raw` if that is given."""
        per_subject = [self._compute_similarity(fit, target) for target in self.targets]
        if raw is None:
            raw = fmean(per_subject)
        ceiling = self.compute_ceiling()
        score_arrays = {
            "kind": np.array("pairs"),
            "groups": self.groups,
            "centre": np.array(self.steps.is_correlation),
            "model": fit.cpu().float().numpy(),
            "targets": np.array([target.numpy() for target in self.targets], dtype=np.float32),
        }
        details: NeuralDetails = {}
        notes = []
        if len(per_subject) > 1:
            score_arrays["subject_values"] = np.array(per_subject)
            details = {"per_subject": per_subject, "subject_names": self.subjects, "lower_ceiling": self._bounds.lower}
            if ceiling is None:
                notes.append(describe_unreliable_ceiling(self._bounds.lower))
        if any(target.isnan().any() for target in self.targets):
            notes.append(Note("Some pairs are missing, and each subject is compared on those that it has."))
        measurement = build_measurement(raw, score_arrays, raw / (ceiling or 1), ceiling, fit.device)
        return measurement.with_details(details, notes)
