"""Coverage of the 95% interval of a difference. Run `python -m scripts.coverage_simulation`.

Each experiment draws new stimuli, units and subjects from fixed populations, and scores two fixed models on them with
the benchmarks' own code. The true value is the mean difference over all experiments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import pdist

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.behavior.consistency import tabulate_trials
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.metrics.bootstrap import estimate_fixed_uncertainty, estimate_uncertainty
from striate.benchmarks.metrics.kernel import Kernel, compute_kernel
from striate.benchmarks.metrics.uncertainty import Uncertainty
from striate.benchmarks.neural.aggregation import aggregate_measurements
from striate.benchmarks.neural.recording import Recording
from striate.benchmarks.neural.rsa import RsaScorer
from striate.benchmarks.neural.scoring_targets import build_session_targets

LATENT_COUNT = 12
FEATURE_COUNT = 40
MODEL_LATENTS = (slice(0, 9), slice(4, 12))  # the latent variables that each model encodes
NOISE_STD = 3
EXPERIMENT_COUNT = 400
SINGLE_SESSION_DESIGNS = (  # metric, stimulus count, unit count
    ("pls", 270, 100),
    ("pls", 640, 50),
    ("pls", 200, 10),
    ("pls", 300, 1),
    ("rdm", 92, 50),
    ("cka", 200, 50),
)

# From a random generator to the two models' measurements.
Simulation = Callable[[np.random.Generator], list[Measurement]]


def sample_kernels(latents: np.ndarray, generator: np.random.Generator) -> list[Kernel]:
    """Return the kernel of each model's noisy features of the (stimuli, LATENT_COUNT) `latents`."""
    weights = np.random.default_rng(0).normal(size=(len(MODEL_LATENTS), LATENT_COUNT, FEATURE_COUNT))
    kernels = []
    for latent_slice, model_weights in zip(MODEL_LATENTS, weights, strict=True):
        features = latents[:, latent_slice] @ model_weights[latent_slice] + generator.normal(
            size=(len(latents), FEATURE_COUNT)
        )
        kernels.append(compute_kernel(torch.from_numpy(features)))
    return kernels


def sample_responses(
    latents: np.ndarray, tuning: np.ndarray, subject_std: float, generator: np.random.Generator
) -> np.ndarray:
    """Return one subject's (stimuli, units) responses. `subject_std` scales its bias towards one model's latents."""
    gains = np.exp(subject_std * generator.normal() * np.linspace(1, -1, LATENT_COUNT))
    return (latents * gains) @ tuning + NOISE_STD * generator.normal(size=(len(latents), tuning.shape[1]))


def simulate_sessions(
    generator: np.random.Generator,
    metric: str,
    stimulus_count: int,
    unit_count: int,
    subject_count: int = 1,
    subject_std: float = 0.0,
) -> list[Measurement]:
    """Return both models' measurements on one recording from each subject."""
    latents = generator.normal(size=(stimulus_count, LATENT_COUNT))
    image_loaders: list[Any] = [None] * stimulus_count  # no image is displayed
    stimuli = Stimuli([str(index) for index in range(stimulus_count)], image_loaders, degrees=1)
    # A similarity metric's units count as fixed, and so does a single unit, which shows nothing of how units differ.
    tuning_generator = generator if metric == "pls" and unit_count > 1 else np.random.default_rng(1)
    targets = []
    for subject in range(subject_count):
        tuning = tuning_generator.normal(size=(LATENT_COUNT, unit_count))
        responses = sample_responses(latents, tuning, subject_std, generator)
        session = Recording(stimuli, responses[..., None], np.arange(unit_count), name=str(subject))
        targets += build_session_targets(session, np.arange(stimulus_count), metric, min_reliability=None)
    measurements = []
    for kernel in sample_kernels(latents, generator):
        measurement_by_target = {target: target.scorer.measure(target.scorer.fit(kernel)) for target in targets}
        measurements.append(aggregate_measurements(measurement_by_target, stimulus_count))
    return measurements


def simulate_matrices(
    generator: np.random.Generator, stimulus_count: int, subject_count: int, subject_std: float
) -> list[Measurement]:
    """Return both models' measurements on a dissimilarity matrix from each subject."""
    latents = generator.normal(size=(stimulus_count, LATENT_COUNT))
    targets = []
    for _ in range(subject_count):
        tuning = generator.normal(size=(LATENT_COUNT, 200))
        targets.append(pdist(sample_responses(latents, tuning, subject_std, generator), "correlation"))
    scorer = RsaScorer(targets, "rdm", np.arange(stimulus_count))
    return [scorer.measure(scorer.fit(kernel)) for kernel in sample_kernels(latents, generator)]


def simulate_trials(
    generator: np.random.Generator, stimulus_count: int, subject_count: int, subject_std: float
) -> list[Measurement]:
    """Return the error consistency of two models whose errors each follow one of two sources of difficulty."""
    difficulties = generator.normal(size=(2, stimulus_count))
    angles = np.pi / 4 + subject_std * generator.normal(size=subject_count)
    sensitivities = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    is_correct = sensitivities @ difficulties + 0.7 * generator.normal(size=(subject_count, stimulus_count)) < 0.8
    subject_indices, image_indices = np.indices(is_correct.shape).reshape(2, -1)
    conditions = np.zeros(len(subject_indices))
    human_responses = tabulate_trials(subject_indices, conditions, image_indices, is_correct.ravel(), stimulus_count)
    return [
        human_responses.measure(difficulty + 0.5 * generator.normal(size=stimulus_count) < 0.6)
        for difficulty in difficulties
    ]


def estimate_naive_uncertainty(first: Measurement, second: Measurement) -> Uncertainty:
    """Return the uncertainty with the subjects fixed or, for a regression on one recording, from its splits."""
    if "per_split" in first.details:
        differences = np.subtract(first.details["per_split"], second.details["per_split"])
        return Uncertainty(differences.var() / len(differences))
    return estimate_fixed_uncertainty([first.score_arrays, second.score_arrays], (1, -1))


def measure_coverage(simulate: Simulation, experiment_count: int) -> list[float]:
    """Return the fractions of striate's intervals and of the naive intervals that contain the true difference."""
    differences = []
    intervals = []
    for seed in range(experiment_count):
        first, second = simulate(np.random.default_rng(seed + 2))
        difference = first.raw - second.raw
        uncertainty = estimate_uncertainty([first.score_arrays, second.score_arrays], (1, -1))
        naive_uncertainty = estimate_naive_uncertainty(first, second)
        differences.append(difference)
        intervals.append([uncertainty.compute_interval(difference), naive_uncertainty.compute_interval(difference)])
    lows, highs = np.moveaxis(np.array(intervals), -1, 0)
    true_difference = np.mean(differences)
    return ((lows <= true_difference) & (true_difference <= highs)).mean(0).tolist()


def list_designs() -> dict[str, Simulation]:
    """Return each design's simulation by its description."""
    designs: dict[str, Simulation] = {}
    for metric, stimulus_count, unit_count in SINGLE_SESSION_DESIGNS:
        designs[f"{metric}, {stimulus_count} stimuli, {unit_count} units"] = partial(
            simulate_sessions, metric=metric, stimulus_count=stimulus_count, unit_count=unit_count
        )
    simulate_pls = partial(simulate_sessions, metric="pls", stimulus_count=200, unit_count=10)
    for name, simulate, subject_counts in [
        ("matrices, 92 stimuli", partial(simulate_matrices, stimulus_count=92), (2, 4, 15)),
        ("trials, 160 images", partial(simulate_trials, stimulus_count=160), (2, 4, 10)),
        ("trials, 1280 images", partial(simulate_trials, stimulus_count=1280), (4, 10, 50)),
        ("pls, 200 stimuli, 10 units", simulate_pls, (4,)),
    ]:
        for subject_count in subject_counts:
            for similarity, subject_std in [("alike", 0.0), ("different", 0.5)]:
                designs[f"{name}, {subject_count} {similarity} subjects"] = partial(
                    simulate, subject_count=subject_count, subject_std=subject_std
                )
    return designs


def main() -> None:
    """Print the coverage of every design."""
    for description, simulation in list_designs().items():
        coverage, naive_coverage = measure_coverage(simulation, EXPERIMENT_COUNT)
        print(f"{description}: striate {coverage:.3f}, naive {naive_coverage:.3f}", flush=True)


if __name__ == "__main__":
    main()
