"""Variance partitioning: the response variance that two layers explain uniquely and jointly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from striate.benchmarks.metrics.backend import convert_to_tensor, run_with_host_fallback
from striate.benchmarks.metrics.bootstrap import (
    DRAW_COUNT,
    build_replicate_arrays,
    estimate_uncertainty,
    sample_unit_indices,
)
from striate.benchmarks.metrics.kernel import Kernel
from striate.benchmarks.metrics.ridge import cross_validate_ridge
from striate.benchmarks.neural.aggregation import is_random_sample
from striate.benchmarks.neural.regression import RegressionScorer
from striate.benchmarks.neural.scoring_targets import ScoringTarget
from striate.model_zoo.utils.progress import track_progress

# The weights of A in the joint kernel. Each split selects one, so an uninformative layer does not lower the joint R².
MIXING_WEIGHTS = (0.0, 0.02, 0.15, 0.5, 0.85, 0.98, 1.0)
MEAN_SQUARED_NORM = 1000.0  # of a stimulus's feature vector after rescaling, so that one range of α suits every layer
# Each component as a linear combination of the R² of B alone, A alone, and the joint model.
COMPONENT_COEFFICIENTS = {
    "a": (0, 1, 0),
    "b": (1, 0, 0),
    "joint": (0, 0, 1),
    "unique_a": (-1, 0, 1),
    "unique_b": (0, -1, 1),
    "shared": (1, 1, -1),
}


@dataclass(frozen=True)
class VarianceComponent:
    """One component of the response variance.

    Attributes:
        value: The held-out R², as the mean over units.
        interval: Its 95% CI over stimuli, units and sessions.
    """

    value: float
    interval: tuple[float, float]


def partition_variance(
    targets: Sequence[ScoringTarget], kernel_a: Kernel, kernel_b: Kernel, groups: np.ndarray
) -> dict[str, VarianceComponent]:
    """Return each component in `COMPONENT_COEFFICIENTS`, as the mean over sessions.

    Args:
        targets: The regression target of each session.
        kernel_a: The kernel of layer A on all stimuli.
        kernel_b: The kernel of layer B on all stimuli.
        groups: The index of each stimulus's bootstrap group, (stimuli,).
    """
    group_count = int(groups.max()) + 1
    generator = np.random.default_rng(0)
    group_draws = generator.multinomial(group_count, np.full(group_count, 1 / group_count), DRAW_COUNT)
    stimulus_weights = np.vstack([np.ones(group_count), group_draws])[:, groups]  # row 0 is the observed sample
    observed_r2, replicate_r2 = [], []
    for target in targets:
        kernels = kernel_a.subset(target.stimulus_indices), kernel_b.subset(target.stimulus_indices)
        squared_errors = run_with_host_fallback(partial(_compute_squared_errors, target, *kernels), kernel_a.device)
        with np.errstate(invalid="ignore", divide="ignore"):
            error_sums = stimulus_weights[:, target.stimulus_indices] @ squared_errors  # (4, 1 + draws, units)
            r2 = 1 - error_sums[:3] / error_sums[3]
        observed_r2.append(r2[:, 0].mean(1))
        replicate_r2.append(_resample_units(r2, generator))
    components = {}
    for name, coefficients in COMPONENT_COEFFICIENTS.items():
        session_values = np.array(observed_r2) @ coefficients
        # Axes: sessions, resampling schemes, models, draws.
        session_replicates = np.einsum("m,skmd->skd", coefficients, replicate_r2)
        score_arrays = build_replicate_arrays(session_replicates.mean(0), "stimuli and units")
        if is_random_sample(targets):
            score_arrays |= {"subject_values": session_values, "subject_replicates": session_replicates[:, 0]}
        value = float(session_values.mean())
        components[name] = VarianceComponent(value, estimate_uncertainty([score_arrays]).compute_interval(value))
    return components


def _resample_units(r2: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return the mean R² with the stimuli, the units, and both resampled, (3, models, draws).

    Args:
        r2: Each unit's R² on the observed sample and then on each draw of the stimuli, (models, 1 + draws, units).
        generator: The source of the unit draws.
    """
    unit_count = r2.shape[2]
    unit_draws = generator.integers(unit_count, size=(DRAW_COUNT, unit_count))
    by_stimuli = r2[:, 1:]
    by_units = r2[:, 0][:, unit_draws]
    by_both = np.take_along_axis(by_stimuli, unit_draws[None], axis=2)
    means = [np.ma.masked_invalid(draws).mean(2).filled(np.nan) for draws in (by_stimuli, by_units, by_both)]
    return np.array(means)


def _compute_scaled_gram(kernel: Kernel) -> torch.Tensor:
    gram = kernel.matrix()
    return gram * (MEAN_SQUARED_NORM / gram.diagonal().mean())


def _compute_squared_errors(
    target: ScoringTarget, kernel_a: Kernel, kernel_b: Kernel, device: torch.device
) -> np.ndarray:
    """Return the held-out squared errors, summed over splits, as (4, stimuli, units).

    The first axis is B alone, A alone, the joint model, and the training mean. Units without variance are dropped.
    """
    scorer = target.scorer
    assert isinstance(scorer, RegressionScorer)
    unit_indices = sample_unit_indices(scorer.responses.shape[1])
    is_scored = scorer.is_scored[:, unit_indices]
    responses = scorer.responses[:, unit_indices]
    responses = (responses - responses.mean(0)) / responses.std(0).clip(1e-30)  # so that no unit dominates α
    arguments = convert_to_tensor(responses, device), scorer.splits, convert_to_tensor(is_scored, device)
    kernel_a = kernel_a.to(device)
    gram_a = _compute_scaled_gram(kernel_a)
    gram_b = _compute_scaled_gram(kernel_b.to(device))
    fits_by_weight = []
    for weight in track_progress(MIXING_WEIGHTS, "Joint regressions"):
        gram = weight * gram_a + (1 - weight) * gram_b
        kernel = replace(
            kernel_a,
            centred_features=None,
            gram=gram,
            varying_feature_count=kernel_a.varying_feature_count + kernel_b.varying_feature_count,
        )
        fits_by_weight.append(cross_validate_ridge(kernel, *arguments))
    squared_errors = np.zeros((4, *responses.shape))
    for split_index, split in enumerate(scorer.splits):
        split_fits = [fits[split_index] for fits in fits_by_weight]
        joint_fit = min(split_fits, key=lambda fit: fit.error)
        predictions = [fit.predictions.cpu().numpy() for fit in (split_fits[0], split_fits[-1], joint_fit)]
        predictions.append(responses[split.train].mean(0))
        for model_errors, predicted in zip(squared_errors, predictions, strict=True):
            model_errors[split.test] += (predicted - responses[split.test]) ** 2 * is_scored[split_index]
    return squared_errors[..., squared_errors[3].any(0)]
