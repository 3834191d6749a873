"""The linear probe matches scikit-learn's logistic regression."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from striate.benchmarks.digits.experiment import draw_balanced_indices
from striate.benchmarks.digits.features import compute_normalization
from striate.benchmarks.digits.linear_probe import INVERSE_PENALTY, LinearProbe


@pytest.mark.parametrize("size", [10, 100, 1000])
def test_predictions_match_scikit_learn(size):
    torch.manual_seed(size)
    labels = torch.arange(3000) % 10
    features = (torch.randn(10, 60)[labels] + 3 * torch.randn(3000, 60)) * torch.logspace(0, -1, 60)
    mean, scale = compute_normalization(features)
    features = (features - mean) * scale
    draws = draw_balanced_indices(labels, size, 2)
    predictions = LinearProbe(features, labels).fit_predict(draws, features)
    for indices, actual in zip(draws, predictions, strict=True):
        reference = LogisticRegression(C=INVERSE_PENALTY, tol=1e-8, max_iter=5000)
        reference.fit(features[indices], labels[indices])
        assert np.mean(reference.predict(features) == actual.numpy()) > 0.98


@pytest.mark.parametrize("feature_count", [1, 5, 200])
def test_loss_is_within_the_tolerance_of_scikit_learns_optimum(feature_count):
    torch.manual_seed(feature_count)
    labels = torch.arange(600) % 10
    features = (torch.randn(10, feature_count)[labels] + 2 * torch.randn(600, feature_count)).relu()
    mean, scale = compute_normalization(features)
    features = (features - mean) * scale
    draws = draw_balanced_indices(labels, 300, 2)

    def compute_loss(indices, weights, biases):
        cross_entropy = functional.cross_entropy(features[indices] @ weights.T + biases, labels[indices])
        return float(len(indices) * cross_entropy + weights.square().sum() / (2 * INVERSE_PENALTY))

    for indices, weights, biases in zip(draws, *LinearProbe(features, labels).fit(draws), strict=True):
        reference = LogisticRegression(C=INVERSE_PENALTY, tol=1e-8, max_iter=5000)
        reference.fit(features[indices].double(), labels[indices])
        optimum = (torch.from_numpy(values).float() for values in (reference.coef_, reference.intercept_))
        assert compute_loss(indices, weights, biases.T) == pytest.approx(compute_loss(indices, *optimum), rel=2e-4)
