"""Error consistency (Geirhos et al. 2020): Cohen's κ between two observers' per-image correctness."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from striate.benchmarks.behavior.details import BehaviorDetails
from striate.benchmarks.measurement import Measurement, ScoreArrays
from striate.benchmarks.metrics.bootstrap import build_measurement, build_replicate_arrays, draw_item_counts
from striate.benchmarks.metrics.ceilings import MIN_CEILING_Z_SCORE, describe_unreliable_ceiling
from striate.benchmarks.metrics.correlation import nan_mean
from striate.benchmarks.metrics.uncertainty import linearize_mean
from striate.model_zoo.utils.errors import IncompatibleModelError

SHUFFLE_COUNT = 20
MAX_SHUFFLED_SUBJECTS = 100  # above this, the null distribution comes from a sample, which is conservative
ROWS_PER_BLOCK = 512


def compute_kappa(accuracy_a: np.ndarray, accuracy_b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Cohen's κ between two observers, or NaN if both are always correct or always incorrect.

    Args:
        accuracy_a: One observer's fraction of correct answers for each image, (images,).
        accuracy_b: The same for the other observer.
        weights: The weight of each image, (..., images).
    """
    both_correct = weights @ (accuracy_a * accuracy_b)
    return _compute_kappa_from_counts(weights.sum(-1), weights @ accuracy_a, weights @ accuracy_b, both_correct)


def _compute_kappa_from_counts(
    total: np.ndarray, a_correct: np.ndarray, b_correct: np.ndarray, both_correct: np.ndarray
) -> np.ndarray:
    """Return κ from the total number of trials, and the numbers in which observer A, B and both are correct."""
    with np.errstate(invalid="ignore", divide="ignore"):
        product = a_correct * b_correct
        return 2 * (both_correct * total - product) / ((a_correct + b_correct) * total - 2 * product)


def _sum_pairwise_kappas(trial_counts: np.ndarray, accuracies: np.ndarray) -> tuple[float, int]:
    """Return the sum of κ over all pairs of rows of two (rows, images) arrays, and the number of pairs that have one.

    A pair weights an image by the minimum of its two trial counts. That minimum is a sum, over the distinct count
    levels, of the product of two indicators, so all pairs come from a few matrix products.
    """
    row_count = len(trial_counts)
    levels = np.unique(trial_counts[trial_counts > 0])
    kappa_sum = 0.0
    pair_count = 0
    for start in range(0, row_count, ROWS_PER_BLOCK):
        block_size = min(ROWS_PER_BLOCK, row_count - start)
        sums = np.zeros((2 * block_size, 2 * (row_count - start)))
        for level, increment in zip(levels, np.diff(levels, prepend=0), strict=True):
            reaches_level = trial_counts[start:] >= level
            image_indices = np.flatnonzero(reaches_level[:block_size].any(0))
            presented = reaches_level[:, image_indices].astype(float)
            correct = presented * accuracies[start:, image_indices]
            block_terms = np.vstack([presented[:block_size], correct[:block_size]])
            sums += increment * (block_terms @ np.vstack([presented, correct]).T)
        presented_sums, correct_sums = np.vsplit(sums, 2)
        total, b_correct = np.hsplit(presented_sums, 2)
        a_correct, both_correct = np.hsplit(correct_sums, 2)
        kappas = _compute_kappa_from_counts(total, a_correct, b_correct, both_correct)
        is_counted = np.triu(~np.isnan(kappas), 1)
        kappa_sum += kappas[is_counted].sum()
        pair_count += int(is_counted.sum())
    return kappa_sum, pair_count


@dataclass(frozen=True)
class HumanResponses:
    """Human trials, with a row for each subject in each condition. κ is computed within a row, and then averaged.

    Attributes:
        names: The subject of each row.
        conditions: The condition of each row.
        trial_counts: The number of presentations of each image, (rows, images).
        accuracies: The fraction of those trials that were correct, or 0 if there are none, (rows, images).
    """

    names: np.ndarray
    conditions: np.ndarray
    trial_counts: np.ndarray
    accuracies: np.ndarray

    @cached_property
    def mean_pairwise_kappa(self) -> float:
        """The mean κ between two subjects in the same condition. NaN if there is no such pair."""
        total_kappa = 0.0
        total_pair_count = 0
        for condition in np.unique(self.conditions):
            rows = np.flatnonzero(self.conditions == condition)
            cells = np.ix_(rows, np.flatnonzero(self.trial_counts[rows].any(0)))
            kappa_sum, pair_count = _sum_pairwise_kappas(self.trial_counts[cells], self.accuracies[cells])
            total_kappa += kappa_sum
            total_pair_count += pair_count
        return float(total_kappa / total_pair_count) if total_pair_count else np.nan

    @cached_property
    def ceiling(self) -> float | None:
        """The mean κ between subjects, or None unless it is clearly above that of shuffled answers."""
        if np.isnan(self.mean_pairwise_kappa):
            return None
        return (
            self.mean_pairwise_kappa
            if self.mean_pairwise_kappa > MIN_CEILING_Z_SCORE * self._estimate_null_std()
            else None
        )

    def _estimate_null_std(self) -> float:
        """Return the standard deviation of `mean_pairwise_kappa` when each row's answers are shuffled."""
        generator = np.random.default_rng(0)
        rows = self._sample_rows(generator)
        sample = HumanResponses(self.names[rows], self.conditions[rows], self.trial_counts[rows], self.accuracies[rows])
        presented_indices = [np.flatnonzero(row) for row in sample.trial_counts]
        null_kappas = []
        for _ in range(SHUFFLE_COUNT):
            for row, image_indices in zip(sample.accuracies, presented_indices, strict=True):
                row[image_indices] = generator.permutation(row[image_indices])
            null_kappas.append(replace(sample).mean_pairwise_kappa)  # a new instance has no cached value
        is_defined = ~np.isnan(null_kappas)
        return float(np.std(null_kappas, where=is_defined)) if is_defined.any() else np.inf

    def _sample_rows(self, generator: np.random.Generator) -> np.ndarray:
        """Return the rows of at most `MAX_SHUFFLED_SUBJECTS` subjects in each condition."""
        samples = []
        for condition in np.unique(self.conditions):
            rows = np.flatnonzero(self.conditions == condition)
            if len(rows) > MAX_SHUFFLED_SUBJECTS:
                rows = generator.choice(rows, MAX_SHUFFLED_SUBJECTS, replace=False)
            samples.append(rows)
        return np.sort(np.concatenate(samples))

    def measure(self, is_correct: np.ndarray, use_leaderboard_scaling: bool = False) -> Measurement:
        """Return a model's error consistency with the subjects.

        Args:
            is_correct: Whether the model classified each image correctly, (images,).
            use_leaderboard_scaling: Use |κ| and clip the score to 1, as Brain-Score does.
        """
        model_accuracies = is_correct.astype(float)
        image_count = len(model_accuracies)
        subject_names, subject_indices = np.unique(self.names, return_inverse=True)
        weights = np.vstack([np.ones(image_count), draw_item_counts(image_count)])  # row 0 is the observed sample
        kappas = self._compute_model_kappas(model_accuracies, weights)
        signed_kappa = float(nan_mean(kappas[:, 0], 0))
        if np.isnan(signed_kappa):
            raise IncompatibleModelError(
                "Error consistency is undefined: the model and the subjects are all always correct, or always wrong."
            )
        kappa_sums, kappa_counts = np.zeros((2, len(subject_names), len(weights)))
        np.add.at(kappa_sums, subject_indices, np.nan_to_num(kappas))
        np.add.at(kappa_counts, subject_indices, ~np.isnan(kappas))

        sign = -1 if use_leaderboard_scaling and signed_kappa < 0 else 1
        raw = sign * signed_kappa
        score = raw / (self.ceiling or 1)
        if use_leaderboard_scaling:
            score = min(score, 1)
        score_arrays = _build_score_arrays(sign * linearize_mean(kappa_sums, kappa_counts))
        score_arrays["correct"] = model_accuracies
        with np.errstate(invalid="ignore"):
            subject_kappas = kappa_sums[:, 0] / kappa_counts[:, 0]
        details: BehaviorDetails = {
            "test_images": image_count,
            "people": len(subject_names),
            "kappa": signed_kappa,
            "accuracy": float(model_accuracies.mean()),
            "human_accuracy": float(np.average(self.accuracies, weights=self.trial_counts)),
            "per_person": dict(zip(subject_names, subject_kappas, strict=True)),
        }
        notes = []
        if self.ceiling is None and np.isfinite(self.mean_pairwise_kappa):
            notes.append(describe_unreliable_ceiling(self.mean_pairwise_kappa))
        return build_measurement(raw, score_arrays, score, self.ceiling).with_details(details, notes)

    def _compute_model_kappas(self, model_accuracies: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return κ between the model and each row, (rows, draws), for image `weights` of shape (draws, images)."""
        kappas = np.empty((len(self.names), len(weights)))
        order = np.argsort(self.conditions, kind="stable")  # a condition's rows tend to share their images
        for start in range(0, len(order), ROWS_PER_BLOCK):
            rows = order[start : start + ROWS_PER_BLOCK]
            image_indices = np.flatnonzero(self.trial_counts[rows].any(0))
            cells = np.ix_(rows, image_indices)
            trial_counts = self.trial_counts[cells]
            human_correct = trial_counts * self.accuracies[cells]
            model_correct = trial_counts * model_accuracies[image_indices]
            both_correct = human_correct * model_accuracies[image_indices]
            image_weights = weights[:, image_indices].T
            sums = [term @ image_weights for term in (trial_counts, model_correct, human_correct, both_correct)]
            kappas[rows] = _compute_kappa_from_counts(*sums)
        return kappas


def _build_score_arrays(subject_kappas: np.ndarray) -> ScoreArrays:
    """Return the bootstrap arrays for each subject's κ on the observed sample and each draw, (subjects, 1 + draws)."""
    score_arrays = build_replicate_arrays(subject_kappas[:, 1:].mean(0), "images")
    if len(subject_kappas) > 1:
        score_arrays |= {"subject_values": subject_kappas[:, 0], "subject_replicates": subject_kappas[:, 1:]}
    return score_arrays


def tabulate_trials(
    names: np.ndarray, conditions: np.ndarray, image_indices: np.ndarray, is_correct: np.ndarray, image_count: int
) -> HumanResponses:
    """Tabulate trials by subject, condition and image. Each array has the shape (trials,)."""
    distinct_names, name_indices = np.unique(names.astype(str), return_inverse=True)
    distinct_conditions, condition_indices = np.unique(conditions.astype(str), return_inverse=True)
    row_keys, row_indices = np.unique(name_indices * len(distinct_conditions) + condition_indices, return_inverse=True)
    cells = row_indices * image_count + image_indices
    cell_count = len(row_keys) * image_count
    trial_counts = np.bincount(cells, minlength=cell_count).reshape(-1, image_count).astype(float)
    correct_counts = np.bincount(cells, is_correct, minlength=cell_count).reshape(-1, image_count)
    row_names, row_conditions = np.divmod(row_keys, len(distinct_conditions))
    accuracies = correct_counts / trial_counts.clip(1)
    return HumanResponses(distinct_names[row_names], distinct_conditions[row_conditions], trial_counts, accuracies)
