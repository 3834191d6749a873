"""The roles of an array's axes follow from its values, or an error requests `axes`."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

import striate
from tests.support.environment import DATA_DIRECTORY, needs_data
from tests.support.recordings import (
    IMAGES,
    MEANS,
    TRIALS,
    PixelExperiment,
    read_after_choice,
    read_session,
    read_sessions,
    write_variables,
)
from tests.support.synthetic_data import simulate_trials


@pytest.mark.parametrize("shape", [(40, 40), (40, 5, 3)])
def test_ambiguous_axes_name_option(shape):
    with pytest.raises(striate.StriateError, match="`axes="):
        read_session(np.random.default_rng(0).normal(size=shape), IMAGES)


def test_explicit_axes_are_followed():
    np.testing.assert_array_equal(
        read_session(TRIALS[:, :2].T, IMAGES, axes="repeats,units,stimuli").trials, TRIALS[:, :2]
    )


def test_wrong_image_count_names_both_sizes():
    with pytest.raises(striate.StriateError, match=r"40 images.*\(39, 6\)"):
        read_session(MEANS[1:], IMAGES)


def test_repeats_of_one_unit_are_not_read_as_units():
    trials = simulate_trials(IMAGES, unit_count=1, repeat_count=63)
    np.testing.assert_array_equal(read_after_choice(trials[:, 0], IMAGES, {"axes": "stimuli,repeats"}).trials, trials)


@pytest.mark.parametrize("seed", range(5))
def test_repeats_of_unreliable_unit_are_not_read_as_units(seed):
    experiment = PixelExperiment(seed=seed)
    repeats = 0.2 * experiment.sample_tuning(1) + experiment.rng.normal(size=(140, 30))
    assert read_after_choice(repeats, experiment.images, {"axes": "stimuli,repeats"}).trials.shape == (140, 1, 30)


def test_shared_noise_is_not_read_as_tuning():
    noise = 3 * np.random.default_rng(0).normal(size=(40, 1, 20))
    trials = simulate_trials(IMAGES, unit_count=5, repeat_count=20) + noise
    np.testing.assert_array_equal(read_after_choice(trials, IMAGES, {"axes": "stimuli,units,repeats"}).trials, trials)


def sample_betas(experiment, smoothness):
    """Return (x, y, images) responses of voxels whose tuning is smoothed along each axis."""
    weights = ndimage.gaussian_filter(experiment.rng.normal(size=(8, 6, 16)), (*smoothness, 0))
    tuning = weights @ experiment.features.T
    return tuning / tuning.std() + experiment.rng.normal(size=tuning.shape)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("smoothness", [(0, 0), (1, 1), (0, 2), (0, 20)])
def test_slice_of_volume_is_not_read_as_repeats(tmp_path, smoothness, suffix):
    experiment = PixelExperiment()
    betas = sample_betas(experiment, smoothness)
    path = write_variables(tmp_path / f"a{suffix}", betas=betas[:, :, None])
    session = read_after_choice(path, experiment.images, {"axes": "units,units,stimuli"})
    np.testing.assert_array_equal(session.means, betas.reshape(48, 140).T)


@pytest.mark.parametrize("smoothness", [(0, 0), (1, 1), (0, 1), (2, 0)])
def test_squeezed_slice_is_not_read_as_repeats(smoothness):
    experiment = PixelExperiment()
    session = read_after_choice(
        sample_betas(experiment, smoothness), experiment.images, {"axes": "units,units,stimuli"}
    )
    assert session.trials.shape == (140, 48, 1)


def test_volume_is_masked_by_its_region(tmp_path):
    mask = np.array([[[True], [False], [True]], [[False], [False], [True]]])
    path = write_variables(tmp_path / "a.npz", betas=MEANS.T.reshape(2, 3, 1, 40), V4=mask)
    session = read_session(path, IMAGES, variable="betas", axes="units,units,units,stimuli")
    np.testing.assert_array_equal(session.means, MEANS[:, mask.ravel()])


def test_spatial_dimensions_are_units():
    array = xr.DataArray(MEANS.reshape(40, 2, 3), dims=["image", "x", "y"])
    np.testing.assert_array_equal(read_session(array, IMAGES).means, MEANS)


def test_axis_of_sessions_is_split():
    sessions = read_sessions(MEANS.reshape(40, 2, 3), IMAGES, axes="stimuli,sessions,units")
    np.testing.assert_array_equal(np.hstack([session.means for session in sessions]), MEANS)


@needs_data
@pytest.mark.parametrize("name", ["v4-cowley2023/{}_210325", "v4-cowley2026/{}_190923", "v4-cowley2026/{}_210225"])
def test_published_spike_counts_require_no_option(name):
    responses_path = DATA_DIRECTORY / f"{name.format('responses')}.npy"
    session = read_session(responses_path, DATA_DIRECTORY / f"{name.format('images')}.zip")
    np.testing.assert_array_equal(session.trials, np.load(responses_path).swapaxes(0, 1))
