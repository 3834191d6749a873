"""The device-dependent primitives against NumPy, and each solver on a simulated accelerator against the CPU."""

import numpy as np
import pytest
import torch

from striate.benchmarks.metrics import backend, kernel, power_iteration, ridge
from striate.benchmarks.metrics.splits import shuffle_splits
from striate.benchmarks.neural.regression import fit_splits
from striate.benchmarks.neural.rsa import RsaScorer
from tests.support.simulated_device import simulate_device

STIMULUS_COUNT = 70


def make_problem(feature_count, unit_count):
    generator = np.random.default_rng(0)
    features = generator.normal(size=(STIMULUS_COUNT, feature_count)).astype(np.float32)
    signal = features @ generator.normal(size=(feature_count, unit_count)) / feature_count**0.5
    features[:, 0] = 3
    return torch.from_numpy(features), signal + generator.normal(size=signal.shape)


@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("first_value", [np.nan, 2])
@pytest.mark.parametrize("length", [1, 2, 7, 8])
def test_median_matches_numpy_with_ties_and_missing_values(length, first_value, device):
    values = np.random.default_rng(0).choice([first_value, -1, 0, 0.5, 4], (300, length))
    with simulate_device():
        actual = backend.compute_nan_median(torch.from_numpy(values).to(device)).cpu()
    np.testing.assert_array_equal(actual, np.nanmedian(values, axis=1))


@pytest.mark.parametrize("min_in_place_rows", [0, 100])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_large_decomposition_reconstructs_matrix(device, min_in_place_rows, monkeypatch):
    monkeypatch.setattr(backend, "MAX_CPU_EIGH_ROWS", 0)
    monkeypatch.setattr(backend, "MAX_DEVICE_EIGH_ROWS", 0)
    monkeypatch.setattr(backend, "MIN_IN_PLACE_ROWS", min_in_place_rows)
    expected = np.cov(np.random.default_rng(0).normal(size=(20, 30)))
    with simulate_device():
        eigenvalues, eigenvectors = backend.decompose_symmetric(torch.tensor(expected, device=device))
        assert eigenvectors.device.type == device
        actual = (eigenvectors * eigenvalues @ eigenvectors.T).cpu()
    np.testing.assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("use_squaring", [False, True])
def test_power_iteration_stops_at_the_same_iterate_as_a_plain_loop(use_squaring):
    generator = np.random.default_rng(0)
    bases = np.linalg.qr(generator.normal(size=(6, 200, 200)))[0]
    decay_rates = np.array([2, 0.5, 0.1, 0.02, 0.005, 1e-5])  # from a few steps to more than the maximum
    eigenvalues = np.exp(-decay_rates[:, None] * np.arange(200))
    matrices = bases * (eigenvalues / eigenvalues.sum(1, keepdims=True))[:, None] @ bases.swapaxes(1, 2)
    initial_weights = torch.eye(200, dtype=torch.float64)[:6]
    actual = power_iteration._iterate_to_convergence(torch.from_numpy(matrices), initial_weights, use_squaring)
    for matrix, weights, actual_weights in zip(matrices, initial_weights.numpy(), actual, strict=True):
        expected = weights / np.sqrt(weights @ matrix @ weights)
        for _ in range(499):
            previous, expected = expected, matrix @ expected
            expected /= np.sqrt(expected @ matrix @ expected)
            if (expected - previous) @ matrix @ (expected - previous) < 1e-6:
                break
        np.testing.assert_allclose(actual_weights, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("metric", "feature_count", "unit_count", "split_count", "threshold_name"),
    [
        ("pls", 30, 5, 2, None),
        ("pls", 100, 80, 2, None),
        ("ridge", 30, 5, 2, None),
        ("ridge", 100, 5, 1, None),
        ("ridge", 100, 5, 2, None),
        ("ridgecv", 30, 20, 1, "MAX_SCAN_MULTIPLICATIONS"),
        ("ridgecv", 100, 20, 2, None),
        ("ridgecv", 100, 20, 3, "MIN_SHARED_SPECTRUM_STIMULI"),
    ],
)
def test_regression_on_device_matches_cpu(metric, feature_count, unit_count, split_count, threshold_name, monkeypatch):
    if threshold_name:
        monkeypatch.setattr(ridge, threshold_name, 0)
    monkeypatch.setattr(kernel, "COLUMNS_PER_CHUNK", 40)
    features, responses = make_problem(feature_count, unit_count)
    splits = shuffle_splits(STIMULUS_COUNT)[:split_count]
    expected = fit_splits(metric, kernel.compute_kernel(features), responses, splits)
    with simulate_device() as simulation:
        actual = fit_splits(metric, kernel.compute_kernel(features.to("cuda")), responses, splits)
    assert actual.device == simulation.device
    assert actual.alphas == expected.alphas
    np.testing.assert_allclose(actual.predictions, expected.predictions, atol=1e-7)
    assert not any(location.startswith("power_iteration") for location in simulation.synchronizations)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_kernel_of_mps_activations_is_on_the_cpu(dtype):
    features, _ = make_problem(100, 1)
    with simulate_device("mps"):
        actual = kernel.compute_kernel(features.to("mps"), dtype)
        assert actual.device == backend.CPU
    np.testing.assert_allclose(actual.matrix(), kernel.compute_kernel(features).matrix(), atol=1e-3)


def fail_on_device(function):
    """Return `function`, except that it runs out of memory if its first argument is not on the CPU."""

    def run(tensor, *arguments, **options):
        if tensor.device.type != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return function(tensor, *arguments, **options)

    return run


def test_regression_that_exceeds_device_memory_runs_on_the_cpu(monkeypatch):
    features, responses = make_problem(100, 5)
    splits = shuffle_splits(STIMULUS_COUNT)[:2]
    monkeypatch.setattr(ridge, "decompose_symmetric", fail_on_device(backend.decompose_symmetric))
    expected = fit_splits("ridgecv", kernel.compute_kernel(features), responses, splits)
    with simulate_device():
        actual = fit_splits("ridgecv", kernel.compute_kernel(features.to("cuda")), responses, splits)
    assert actual.device == backend.CPU
    np.testing.assert_allclose(actual.predictions, expected.predictions, atol=1e-9)


@pytest.mark.parametrize("is_out_of_memory", [False, True])
def test_rdm_with_missing_pairs_on_device_matches_cpu(is_out_of_memory, monkeypatch):
    features, _ = make_problem(100, 1)
    targets = np.random.default_rng(0).normal(size=(2, STIMULUS_COUNT * (STIMULUS_COUNT - 1) // 2)).round(1)
    targets[0, ::7] = np.nan
    scorer = RsaScorer(list(targets), "rdm", np.arange(STIMULUS_COUNT))
    expected = scorer.measure_selected([scorer.fit(kernel.compute_kernel(features))] * 10)
    if is_out_of_memory:
        monkeypatch.setattr("striate.benchmarks.metrics.similarity.sort_values", fail_on_device(backend.sort_values))
    with simulate_device():
        fit = scorer.fit(kernel.compute_kernel(features.to("cuda")))
        assert fit.device.type == ("cpu" if is_out_of_memory else "cuda")
        actual = scorer.measure_selected([fit] * 10)
    assert (actual.raw, *actual.interval) == pytest.approx((expected.raw, *expected.interval))
