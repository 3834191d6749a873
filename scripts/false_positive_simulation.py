"""The false-positive rate of `compare_conditions`. Run `python -m scripts.false_positive_simulation`.

Each experiment draws new data and three new seeds of each of three conditions, and tests all pairs with the product's
own code. Under the null hypothesis the conditions have the same expected raw value, by symmetry.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import stats

from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.measurement import Measurement
from striate.benchmarks.metrics.bootstrap import measure_accuracy
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.metrics.uncertainty import SIGNIFICANCE_LEVEL
from striate.benchmarks.neural.aggregation import aggregate_measurements
from striate.benchmarks.neural.recording import Recording
from striate.benchmarks.neural.scoring_targets import build_session_targets
from striate.benchmarks.results import LayerChoice, Result
from striate.scoring.condition_statistics import ConditionScores, build_comparison_data

CONDITION_COUNT = 3
SEED_COUNT = 3
EXPERIMENT_COUNT = 400
REGRESSION_EXPERIMENT_COUNT = 200  # each takes several times as long
LATENT_COUNT = 12
FEATURE_COUNT = 40

# From a random generator to a measurement of each seed of each condition.
Simulation = Callable[[np.random.Generator], list[list[Measurement]]]


def simulate_accuracy(
    generator: np.random.Generator,
    seed_std: float,
    condition_std: float,
    effect: float = 0.0,
    image_count: int = 200,
) -> list[list[Measurement]]:
    """Return the accuracies of classifiers that are correct where their skill exceeds an image's difficulty.

    Args:
        generator: The source of randomness.
        seed_std: The standard deviation of the skill between seeds.
        condition_std: The standard deviation of the part of the difficulty that is specific to a condition.
        effect: The first condition's advantage in skill. At 0, the null hypothesis holds.
        image_count: The number of test images.
    """
    shared_difficulties = generator.normal(size=image_count)
    measurements = []
    for index in range(CONDITION_COUNT):
        difficulties = shared_difficulties + condition_std * generator.normal(size=image_count)
        skills = generator.normal(effect if index == 0 else 0, seed_std, size=(SEED_COUNT, 1))
        is_correct = skills + 0.3 * generator.normal(size=(SEED_COUNT, image_count)) > difficulties
        measurements.append([measure_accuracy(None, row) for row in is_correct])
    return measurements


def simulate_regression(
    generator: np.random.Generator, stimulus_count: int = 150, unit_count: int = 10
) -> list[list[Measurement]]:
    """Return the `pls` measurements of architectures that each lack another third of the units' latent variables."""
    latents = generator.normal(size=(stimulus_count, LATENT_COUNT))
    responses = latents @ generator.normal(size=(LATENT_COUNT, unit_count))
    responses += 3 * generator.normal(size=responses.shape)
    image_loaders: list[Any] = [None] * stimulus_count  # no image is displayed
    stimuli = Stimuli([str(index) for index in range(stimulus_count)], image_loaders, degrees=1)
    recording = Recording(stimuli, responses[..., None], np.arange(unit_count))
    (target,) = build_session_targets(recording, np.arange(stimulus_count), "pls", min_reliability=None)

    def measure_seed(encoded_latents: np.ndarray) -> Measurement:
        features = encoded_latents @ generator.normal(size=(encoded_latents.shape[1], FEATURE_COUNT))
        features += generator.lognormal(1, 0.3) * generator.normal(size=features.shape)
        fit = target.scorer.fit(compute_kernel(torch.from_numpy(features)))
        return aggregate_measurements({target: target.scorer.measure(fit)}, stimulus_count)

    measurements = []
    for omitted_indices in np.split(np.arange(LATENT_COUNT), CONDITION_COUNT):
        encoded_latents = np.delete(latents, omitted_indices, axis=1)
        measurements.append([measure_seed(encoded_latents) for _ in range(SEED_COUNT)])
    return measurements


def convert_to_result(measurement: Measurement) -> Result:
    """Return `measurement` as a result with the least provenance that a comparison reads."""
    provenance: Any = {"id": "", "settings": {}, "data_sha256": {}}
    return Result(
        model="simulated",
        benchmark="simulated",
        version=1,
        layer=None,
        score=measurement.score,
        raw=measurement.raw,
        ceiling=None,
        error=measurement.error,
        interval=list(measurement.interval),
        details={"family": "neural", "layer_choice": LayerChoice.GIVEN},
        notes=[],
        caveats=[],
        traits={},
        provenance=provenance,
        read_evidence=measurement.score_arrays.copy,
    )


def measure_rejection_rates(simulate: Simulation, experiment_count: int) -> list[float]:
    """Return the fraction of experiments with any significant pair, by `p_holm` and by t-tests over seeds alone."""
    rejections = []
    for seed in range(experiment_count):
        scores = []
        for index, measurements in enumerate(simulate(np.random.default_rng(seed))):
            results = [convert_to_result(measurement) for measurement in measurements]
            scores.append(ConditionScores(condition=str(index), benchmark="simulated", results=results))
        holm_p_values = [pair.p_holm for pair in build_comparison_data(scores).pairs]
        naive_p_values = [
            stats.ttest_ind_from_stats(a.raw_mean, a.raw_sd, SEED_COUNT, b.raw_mean, b.raw_sd, SEED_COUNT).pvalue
            for a, b in itertools.combinations(scores, 2)
        ]
        rejections.append([min(holm_p_values) < SIGNIFICANCE_LEVEL, min(naive_p_values) < SIGNIFICANCE_LEVEL])
    return np.mean(rejections, axis=0).tolist()


DESIGNS: dict[str, Simulation] = {
    "accuracy, same images hard, variable seeds": partial(simulate_accuracy, seed_std=0.2, condition_std=0),
    "accuracy, other images hard, variable seeds": partial(simulate_accuracy, seed_std=0.2, condition_std=1),
    "accuracy, other images hard, similar seeds": partial(simulate_accuracy, seed_std=0.02, condition_std=1),
    "power at 4 SD, variable seeds": partial(simulate_accuracy, seed_std=0.2, condition_std=0, effect=0.8),
    "pls, other features": simulate_regression,
}


def main() -> None:
    """Print the rejection rates of every design."""
    for description, simulation in DESIGNS.items():
        experiment_count = REGRESSION_EXPERIMENT_COUNT if simulation is simulate_regression else EXPERIMENT_COUNT
        rate, naive_rate = measure_rejection_rates(simulation, experiment_count)
        print(f"{description}: striate {rate:.3f}, t-tests over seeds {naive_rate:.3f}", flush=True)


if __name__ == "__main__":
    main()
