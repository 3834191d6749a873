"""The spatial readout, against scikit-learn and planted receptive fields."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from striate.benchmarks.metrics import spatial
from striate.benchmarks.metrics.splits import Split
from striate.model_zoo.utils.errors import IncompatibleModelError


def pool_maps(maps):
    """Return the `PooledMaps` of an array of shape (stimuli, channels, rows, columns)."""
    pooled = torch.einsum("ncyx,myx->mnc", maps, spatial.build_masks(*maps.shape[2:]))
    return spatial.PooledMaps(lambda: iter(pooled), maps.shape[1], np.arange(len(maps)))


def sample_maps(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("channel_count", [8, 90], ids=["primal", "dual"])
def test_ridge_matches_scikit_learn_at_the_gcv_penalty(channel_count):
    generator = np.random.default_rng(0)
    channels = generator.normal(size=(40, channel_count)) * generator.uniform(0.2, 5, channel_count)
    channels -= channels.mean(0)
    targets = channels[:, :3] / channels[:, :3].std(0) + generator.normal(size=(40, 3)) * [0.3, 1, 3]
    targets = (targets - targets.mean(0)) / targets.std(0)
    errors, weights = spatial._fit_ridge_by_gcv(torch.tensor(channels).float(), torch.tensor(targets).float())

    scales = (channels.std(0) + spatial.MIN_RELATIVE_STD * channels.std()) ** -0.5
    scales /= (channels * scales).std()
    predictors = channels * scales
    for unit, target in enumerate(targets.T):
        candidates = []
        for alpha in 40 * spatial.RELATIVE_ALPHAS.numpy():
            hat_matrix = Ridge(alpha).fit(predictors, np.eye(40)).predict(predictors)
            error = np.mean((target - hat_matrix @ target) ** 2) / (1 - hat_matrix.trace() / 40) ** 2
            candidates.append((error, alpha))
        expected_error, alpha = min(candidates)
        assert errors[unit] == pytest.approx(expected_error, rel=1e-3)
        np.testing.assert_allclose(weights[:, unit], Ridge(alpha).fit(predictors, target).coef_ * scales, atol=1e-4)


def test_planted_masks_are_recovered_on_a_non_square_grid():
    maps = sample_maps(400, 4, 9, 12)
    centres = torch.tensor([[2.0, 3.0], [6.0, 8.5], [4.3, 5.0]])
    cells = torch.stack(torch.meshgrid(torch.arange(9), torch.arange(12), indexing="ij"), dim=-1)
    planted_masks = torch.exp(-(cells - centres[:, None, None]).square().sum(-1) / 2 / 1.1**2)
    signal = torch.einsum("ncyx,uyx,cu->nu", maps, planted_masks, sample_maps(4, 3)).double()
    pooled_maps = pool_maps(maps)
    fit = spatial.fit_spatial(pooled_maps, signal + 0.5 * signal.std(0) * sample_maps(400, 3), np.arange(300))

    masks = torch.einsum("mu,myx->uyx", fit.shares, spatial.build_masks(9, 12))
    np.testing.assert_allclose(torch.einsum("uyx,yxd->ud", masks, cells.float()), centres, atol=0.5)
    predictions = fit.weights(pooled_maps.subset(np.arange(300, 400)))
    assert all(np.corrcoef(predictions[:, unit], signal[300:, unit])[0, 1] > 0.9 for unit in range(3))


def test_test_stimuli_and_other_units_do_not_affect_a_prediction(monkeypatch):
    monkeypatch.setattr(spatial, "UNITS_PER_CHUNK", 2)
    maps = sample_maps(50, 3, 4, 4)
    responses = maps[:, :, 1, 2].double() + sample_maps(50, 3)
    splits = [Split(np.arange(40), np.arange(40, 50))]
    is_fitted = torch.ones(1, 3, dtype=torch.bool)
    (expected,), _ = spatial.cross_validate_spatial(pool_maps(maps), responses, splits, is_fitted)
    maps[41:] *= 100
    responses[40:] = 1000
    responses[:, 0] = 7  # a constant unit
    responses[:, 2] *= 1e-13  # as in teslas
    (actual,), _ = spatial.cross_validate_spatial(pool_maps(maps), responses, splits, is_fitted)
    np.testing.assert_allclose(actual[0], [7, expected[0, 1], 1e-13 * expected[0, 2]], rtol=1e-3)


@pytest.mark.parametrize(("value", "message"), [(0.1, "same for every stimulus"), (torch.nan, "not all finite")])
def test_unusable_activations_raise(value, message):
    with pytest.raises(IncompatibleModelError, match=message):
        spatial.fit_spatial(pool_maps(torch.full((30, 2, 3, 3), value)), sample_maps(30, 1).double(), np.arange(30))
