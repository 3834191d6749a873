"""The regression metrics in `METRICS`, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge, RidgeCV

from striate.benchmarks.metrics import METRICS
from striate.benchmarks.metrics.alpha_search import ALPHAS
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.metrics.splits import make_inner_splits, shuffle_splits
from tests.support.regression_problems import make_regression_problem

REFERENCE_ESTIMATORS = {"pls": PLSRegression(25, scale=False), "ridge": Ridge(1), "ridgecv": RidgeCV(ALPHAS.numpy())}


@pytest.mark.parametrize("feature_count", [30, 300])
@pytest.mark.parametrize("metric", REFERENCE_ESTIMATORS)
def test_fit_on_inner_splits_ignores_outer_test_stimuli(metric, feature_count):
    features, responses, _ = make_regression_problem(70, feature_count, 4)
    splits = make_inner_splits(shuffle_splits(70)[0], np.arange(70))
    kernel = compute_kernel(torch.from_numpy(features))
    fitted_mask = torch.ones(len(splits), 4, dtype=torch.bool)
    predictions = METRICS[metric].function(kernel, torch.from_numpy(responses), splits, fitted_mask)
    for actual, (train, test) in zip(predictions, splits, strict=True):
        reference = REFERENCE_ESTIMATORS[metric].fit(features[train].astype(float), responses[train])
        np.testing.assert_allclose(actual, reference.predict(features[test]), atol=1e-5)
