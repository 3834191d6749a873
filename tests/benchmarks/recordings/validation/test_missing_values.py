import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import pdist

from striate.benchmarks.recordings.roles import AmbiguousInputError
from tests.support.recordings import (
    IMAGES,
    MEANS,
    TRIALS,
    PixelExperiment,
    read_after_choice,
    read_rdm,
    read_session,
)

AXES = "stimuli,units,repeats"
DISTRIBUTIONS = {
    "z-scores": lambda trials, rng: trials,
    "rates": lambda trials, rng: 10 + trials,
    "counts": lambda trials, rng: rng.poisson(3 * np.exp(trials / 2)).astype(float),
    "signal near 1000": lambda trials, rng: 1000 + 150 * trials,
}


@pytest.mark.parametrize("marker", [-999, 999, 9999, -9999.9, 99, 65535, -100, -1, 1e30])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_scattered_markers_are_masked_with_missing_option(distribution, marker):
    experiment = PixelExperiment(image_count=60)
    expected = DISTRIBUTIONS[distribution](experiment.sample_trials(), experiment.rng).astype(np.float32)
    is_missing = experiment.rng.random(expected.shape) < 0.015
    expected[is_missing] = np.nan
    choice = {"missing": f"{marker:g}"}
    session = read_after_choice(
        np.where(is_missing, np.float32(marker), expected), experiment.images, choice, axes=AXES
    )
    np.testing.assert_array_equal(session.trials, expected)


@pytest.mark.parametrize("marker", [-999, 9999, 1e30])
def test_single_marker_among_many_units_is_detected(marker):
    responses = np.random.default_rng(0).normal(size=(40, 3000))
    responses[7, 1234] = marker
    assert np.isnan(read_after_choice(responses, IMAGES, {"missing": f"{marker:g}"}).means[7, 1234])


def test_each_of_two_markers_raises_ambiguity_error():
    trials = TRIALS.copy()
    trials[:5, 0, 0], trials[5:9, 1, 0] = -999, 9999
    session = read_after_choice(trials, IMAGES, {"missing": "-999,9999"}, missing=-999, axes=AXES)
    assert np.isnan(session.trials).sum() == 9


def test_marker_in_one_time_bin_is_detected():
    binned = TRIALS.copy()
    binned[3:6, 2, 1] = -999
    array = xr.DataArray(binned, {"time": [0, 50, 100, 150]}, ["image", "unit", "time"])
    assert np.isnan(read_after_choice(array, IMAGES, {"missing": "-999"}, window=(0, 200)).means).sum() == 3


@pytest.mark.parametrize("marker", [-999, 9999, -1])
def test_marker_among_dissimilarities_is_detected(marker):
    expected = pdist(MEANS)
    expected[::50] = np.nan
    data = read_after_choice(np.nan_to_num(expected, nan=marker), IMAGES, {"missing": str(marker)}, read_rdm)
    np.testing.assert_array_equal(data.pairs[0], expected)


@pytest.mark.parametrize("padding", [0, -1])
def test_padding_is_not_read_as_responses(padding):
    expected = TRIALS.copy()
    expected[::2, :, 2:] = np.nan
    session = read_after_choice(np.nan_to_num(expected, nan=padding), IMAGES, {"missing": str(padding)}, axes=AXES)
    np.testing.assert_array_equal(session.trials, expected)


@pytest.mark.parametrize("rate", [0.3, 3])
def test_zero_padding_among_spike_counts_masks_only_whole_trials(rate):
    experiment = PixelExperiment()
    expected = experiment.rng.poisson(rate * np.exp(experiment.sample_trials(30) / 4)).astype(float)
    expected[::2, :, 2:] = np.nan
    session = read_after_choice(np.nan_to_num(expected), experiment.images, {"missing": "trials:0"}, axes=AXES)
    np.testing.assert_array_equal(session.trials[expected > 0], expected[expected > 0])
    assert np.isnan(session.trials[np.isnan(expected)]).all()
    assert (session.trials == 0).sum() > 0.99 * (expected == 0).sum()


@pytest.mark.parametrize("rate", [0.05, 0.5, 5])
def test_real_zeros_among_spike_counts_require_no_option(rate):
    counts = np.random.default_rng(0).poisson(rate * np.exp(MEANS - 10)[..., None], TRIALS.shape)
    np.testing.assert_array_equal(read_session(counts, IMAGES, axes=AXES).trials, counts)


def sample_clean_responses(seed):
    """Return Poisson responses with a random size, rate, shared gain and adaptation, in one of several scalings."""
    experiment = PixelExperiment(image_count=40, seed=seed)
    rng = experiment.rng
    unit_count, repeat_count = rng.choice([1, 3, 8, 50]), rng.choice([1, 2, 4, 10])
    rates = rng.choice([0.05, 0.3, 1, 3, 20, 100]) * np.exp(experiment.sample_tuning(unit_count) / 2)
    gains = rng.choice([0, 0.5]) * rng.normal(size=(40, 1, repeat_count))
    adaptation = rng.choice([0, 0.4]) * np.linspace(0, 1, repeat_count)
    counts = rng.poisson(rates[..., None] * np.exp(gains - adaptation))
    scalings = [
        counts,
        counts / rng.uniform(0.18, 0.22, (40, 1, repeat_count)),
        (counts - counts.mean((0, 2), keepdims=True)) / (counts.std((0, 2), keepdims=True) + 1e-9),
        counts.mean(2, keepdims=True),
        np.sqrt(counts),
    ]
    return xr.DataArray(scalings[seed % len(scalings)], dims=["image", "unit", "repeat"]), experiment.images


def test_clean_spike_counts_are_rarely_rejected():
    refusal_count = 0
    for seed in range(200):
        try:
            read_session(*sample_clean_responses(seed))
        except AmbiguousInputError:
            refusal_count += 1
    assert refusal_count <= 2
