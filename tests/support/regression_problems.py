"""Synthetic features and responses for the tests of the metrics."""

import numpy as np

LATENT_COUNT = 40


def make_regression_problem(stimulus_count, feature_count, unit_count):
    """Return rectified features with a steep spectrum and large means, like a network's, and noisy responses.

    Returns:
        Float32 features of shape (n_stimuli, n_features), responses of shape (n_stimuli, n_units), and shuffled
        stimulus ids of shape (n_stimuli,).
    """
    generator = np.random.default_rng(0)
    latents = generator.normal(size=(stimulus_count, LATENT_COUNT)) / np.arange(1, LATENT_COUNT + 1)
    feature_weights = generator.normal(size=(LATENT_COUNT, feature_count))
    feature_biases = generator.normal(1, 2, feature_count)
    features = np.maximum(latents @ feature_weights + feature_biases, 0)
    unit_weights = generator.normal(size=(LATENT_COUNT, unit_count))
    responses = latents @ unit_weights + generator.normal(5, 1, (stimulus_count, unit_count))
    stimulus_ids = np.array([f"s{index}" for index in generator.permutation(stimulus_count)])
    return features.astype(np.float32), responses, stimulus_ids
