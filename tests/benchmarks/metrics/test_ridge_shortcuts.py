"""The shortcuts that ridge regression takes on large benchmarks select the same penalty as scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeCV

from striate.benchmarks.metrics import ridge
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.metrics.splits import shuffle_splits


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("threshold_name", ["MIN_SHARED_SPECTRUM_STIMULI", "MAX_SCAN_MULTIPLICATIONS"])
def test_alpha_search_matches_scikit_learn(threshold_name, seed, monkeypatch):
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(120, 200)) / np.arange(1, 201) ** 0.5
    responses = features @ generator.normal(size=(200, 40)) + 2 * 2**seed * generator.normal(size=(120, 40))
    monkeypatch.setattr(ridge, threshold_name, 0)
    splits = shuffle_splits(120)
    unit_masks = torch.ones(10, 40, dtype=torch.bool)
    kernel = compute_kernel(torch.from_numpy(features))
    fits = ridge.cross_validate_ridge(kernel, torch.tensor(responses), splits, unit_masks)
    for fit, (train, test) in zip(fits, splits, strict=True):
        reference = RidgeCV(ALPHAS.numpy()).fit(features[train], responses[train])
        assert fit.alpha == reference.alpha_
        np.testing.assert_allclose(fit.predictions, reference.predict(features[test]), atol=1e-6)
