"""Partial least squares on a kernel."""

import numpy as np
import torch
from sklearn.cross_decomposition import PLSRegression

from striate.benchmarks.metrics import pls
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.metrics.pls import predict_pls
from striate.benchmarks.metrics.splits import shuffle_splits


def test_pls_on_low_rank_features_equals_least_squares():
    generator = np.random.default_rng(0)
    latents = generator.normal(size=(60, 5))
    responses = generator.normal(size=(60, 3))
    features = latents @ generator.normal(size=(5, 100))
    split = shuffle_splits(60)[0]
    kernel = compute_kernel(torch.from_numpy(features))
    (actual,) = predict_pls(kernel, torch.from_numpy(responses), [split], torch.ones(1, 3, dtype=torch.bool))
    design = np.c_[latents, np.ones(60)]
    weights = np.linalg.lstsq(design[split.train], responses[split.train], rcond=None)[0]
    np.testing.assert_allclose(actual, design[split.test] @ weights, atol=1e-6)


def test_pls_in_chunks_of_masked_units_matches_sklearn(monkeypatch):
    monkeypatch.setattr(pls, "UNITS_PER_CHUNK", 32)
    generator = np.random.default_rng(0)
    features = generator.normal(size=(50, 80))
    responses = 1000 + features @ generator.normal(size=(80, 100))
    splits = shuffle_splits(50)[:2]
    fitted_mask = generator.random((2, 100)) < 0.8
    fitted_mask[0, 0] = False
    kernel = compute_kernel(torch.from_numpy(features))
    predictions = predict_pls(kernel, torch.from_numpy(responses), splits, torch.from_numpy(fitted_mask))
    for predicted, split, is_fitted in zip(predictions, splits, fitted_mask, strict=True):
        reference = PLSRegression(25, scale=False).fit(features[split.train], responses[split.train][:, is_fitted])
        np.testing.assert_allclose(predicted.numpy()[:, is_fitted], reference.predict(features[split.test]), atol=1e-6)
