"""An interpretation that the data cannot confirm is checked against the model's scores."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from torch import nn

import striate
from striate.benchmarks.recordings.roles import AmbiguousInputError
from tests.support.recordings import PixelExperiment, read_after_choice, read_rdm, score_tiny_model

LEXICOGRAPHIC = {"image_order": "lexicographic"}


class BlockEnergy(nn.Module):
    """Responds to the squared contrast of each block, which no linear function of the pixels predicts."""

    def forward(self, images):
        return images[:, 0, ::4, ::4].square()


ENERGY_MODEL = striate.Model(nn.Sequential(nn.Identity(), BlockEnergy()), striate.Preprocessing(32, (0.5,), (0.25,)), 4)


@pytest.fixture(scope="module")
def stimuli(tmp_path_factory):
    """A directory of images, their lexicographic order, and responses that are linear and nonlinear in the pixels."""
    experiment = PixelExperiment()
    directory = tmp_path_factory.mktemp("order") / "images"
    order = np.argsort(experiment.save_images(directory))
    linear = experiment.sample_tuning(8)
    nonlinear = experiment.features**2 @ experiment.rng.normal(size=(16, 8)) + 10 * np.arange(8)
    return directory, order, linear, nonlinear


def test_pixels_reveal_lexicographic_order_without_model(stimuli):
    directory, order, linear, _ = stimuli
    np.testing.assert_array_equal(read_after_choice(linear[order], directory, LEXICOGRAPHIC).means, linear)


def test_pixels_reveal_lexicographic_order_of_rdm(stimuli):
    directory, order, linear, _ = stimuli
    pairs = read_after_choice(pdist(linear[order]), directory, LEXICOGRAPHIC, read_rdm).pairs
    np.testing.assert_allclose(pairs[0], pdist(linear))


def test_confirmed_order_may_score_at_chance(stimuli):
    directory, _, linear, _ = stimuli
    assert score_tiny_model(linear, directory, model=ENERGY_MODEL).interval[0] < 0


def test_chance_score_error_names_image_order(stimuli):
    directory, order, _, nonlinear = stimuli
    with pytest.raises(AmbiguousInputError, match="at chance") as error_info:
        score_tiny_model(nonlinear[order], directory, model=ENERGY_MODEL)
    assert LEXICOGRAPHIC in error_info.value.choices


def test_image_order_option_restores_score(stimuli):
    directory, order, _, nonlinear = stimuli
    expected = score_tiny_model(nonlinear, directory, model=ENERGY_MODEL).raw
    assert score_tiny_model(nonlinear[order], directory, model=ENERGY_MODEL, **LEXICOGRAPHIC).raw == expected > 0.9


def test_explicit_order_may_score_at_chance(stimuli):
    directory, order, _, nonlinear = stimuli
    assert score_tiny_model(nonlinear[order], directory, model=ENERGY_MODEL, image_order="natural").raw < 0.2


def test_wrong_order_that_scores_above_chance_is_rejected(tmp_path):
    """Only the first 60 names sort differently."""
    experiment = PixelExperiment()
    names = experiment.save_images(tmp_path / "images")
    for index, name in enumerate(names[60:]):
        (tmp_path / "images" / name).rename(tmp_path / "images" / f"z{index:03}.png")
    order = np.r_[np.argsort(names[:60]), 60:140]
    responses = experiment.features**2 @ experiment.rng.normal(size=(16, 20)) + 10 * np.arange(20)
    with pytest.raises(AmbiguousInputError, match="for the other reading"):
        score_tiny_model(responses[order], tmp_path / "images", model=ENERGY_MODEL)


def test_saved_benchmark_keeps_its_unconfirmed_order(stimuli):
    directory, order, _, nonlinear = stimuli
    striate.add_benchmark("Lab", nonlinear[order], directory, region="V4", degrees=4)
    with pytest.raises(striate.StriateError, match="image_order=lexicographic"):
        striate.score(ENERGY_MODEL, "Lab", "1")


def test_model_score_reveals_weakly_correlated_repeats():
    experiment = PixelExperiment(seed=1)
    tuning = experiment.features**2 @ experiment.rng.normal(size=(16, 1))
    repeats = 0.08 * tuning / tuning.std() + experiment.rng.normal(size=(140, 60))
    benchmark = striate.recordings(repeats, experiment.images, region="V4", degrees=4)
    with pytest.raises(AmbiguousInputError, match="one unit's repeats"):
        striate.score(ENERGY_MODEL, benchmark, "1")
