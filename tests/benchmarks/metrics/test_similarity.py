"""The steps of the RDM and CKA metrics."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import squareform

from striate.benchmarks.metrics import pairs
from striate.benchmarks.metrics.similarity import apply_u_centring, compute_centred_ranks
from striate.benchmarks.metrics.weighted_scores import score_pairs


@given(st.lists(st.integers(-5, 9), min_size=2, max_size=40))
def test_centred_ranks_match_scipy(values):
    expected = stats.rankdata(values) - (len(values) + 1) / 2
    np.testing.assert_allclose(compute_centred_ranks(torch.tensor(values)), expected)


def test_ranks_of_floats_match_scipy_across_chunks(monkeypatch):
    monkeypatch.setattr("striate.benchmarks.metrics.backend.MAX_CHUNK_ELEMENTS", 7)
    monkeypatch.setattr("striate.benchmarks.metrics.similarity.MAX_CHUNK_ELEMENTS", 7)
    magnitudes = np.array([0, 5e-324, 1e-9, 1, 1 + 2e-16, 1e300, np.inf])
    values = np.random.default_rng(0).choice(np.r_[magnitudes, -magnitudes], 51)
    np.testing.assert_array_equal(compute_centred_ranks(torch.from_numpy(values)), stats.rankdata(values) - 26)


@pytest.mark.parametrize("band_elements", [1, 40, 1000])
def test_pair_operations_match_square_matrix(band_elements, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_BAND_ELEMENTS", band_elements)
    generator = np.random.default_rng(0)
    model, target = generator.normal(size=(2, 78)).astype(np.float32)
    matrix = squareform(model).astype(float)  # of 13 stimuli

    indices = np.array([0, 3, 4, 9, 12])
    selected = pairs.select_pairs(torch.from_numpy(model), indices)
    np.testing.assert_array_equal(selected, squareform(matrix[np.ix_(indices, indices)]))

    row_sums = matrix.sum(0)
    centred = matrix - (row_sums + row_sums[:, None]) / 11 + matrix.sum() / (12 * 11)
    np.testing.assert_allclose(apply_u_centring(torch.from_numpy(model)), squareform(centred, checks=False), atol=1e-6)

    counts = generator.integers(3, size=13)
    covariance = np.cov(model, target, fweights=squareform(np.outer(counts, counts), checks=False))
    score_arrays = {"model": model, "targets": target[None], "centre": np.array(True)}
    actual = score_pairs(score_arrays, counts[None].astype(float), torch.device("cpu"))
    assert actual.item() == pytest.approx(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()), abs=1e-6)
