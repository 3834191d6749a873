"""A kernel that spans several blocks of rows and chunks of columns, against NumPy."""

import numpy as np
import pytest
import torch

from striate.benchmarks.metrics.kernel import compute_kernel
from tests.support.regression_problems import make_regression_problem

FEATURE_COUNT = 9000
# A sum accumulates about √9000 rounding errors, in whichever order BLAS adds.
RELATIVE_TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12}


@pytest.fixture(scope="module")
def features():
    return make_regression_problem(350, FEATURE_COUNT, 1)[0]


@pytest.fixture(scope="module", params=RELATIVE_TOLERANCES, ids=str)
def dtype(request):
    return request.param


@pytest.fixture(scope="module")
def kernel(features, dtype):
    return compute_kernel(torch.from_numpy(features), dtype)


def test_matrix_is_centred_gram_matrix(kernel, features, dtype):
    centred_features = features.astype(float) - features.astype(float).mean(0)
    expected = centred_features @ centred_features.T
    np.testing.assert_allclose(kernel.matrix(), expected, atol=expected.max() * RELATIVE_TOLERANCES[dtype])


def test_correlations_are_those_of_uncentred_features(kernel, features, dtype):
    actual = kernel.compute_correlations(slice(0, None))
    np.testing.assert_allclose(actual, np.corrcoef(features), atol=max(RELATIVE_TOLERANCES[dtype], 1e-6))


def test_constant_features_are_not_counted_as_varying(kernel, features):
    assert kernel.varying_feature_count == (np.ptp(features, axis=0) > 0).sum() < FEATURE_COUNT


def test_narrow_kernel_keeps_a_float64_matrix_with_float32_products(features):
    kernel = compute_kernel(torch.from_numpy(features[:, :100]), torch.float32)
    centred_features = kernel.centred_features.numpy()
    np.testing.assert_allclose(kernel.matrix(), centred_features @ centred_features.T, atol=1e-9)
    expected = np.corrcoef(features[:, :100])[5:9, 5:]
    np.testing.assert_allclose(kernel.compute_correlations(slice(5, 9)), expected, atol=1e-5)
