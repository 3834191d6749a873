"""The filter benchmarks, on banks with known groups and on zoo models."""

import json

import numpy as np
import pytest

import striate
from striate.model_zoo.layers import DivisiveNorm2d
from tests.support.gabor_cells import make_colour_filter, make_luminance_gabor
from tests.support.models import create_filter_model, make_gabor


@pytest.fixture(scope="module")
def gabor_grid():
    """RGB weights with the leading axes (orientations, frequencies)."""
    rows = []
    for angle in (0, 45, 90, 135):
        rows.append([make_luminance_gabor(angle, frequency=value, phase=90) for value in (0.12, 0.19, 0.27, 0.36)])
    return np.array(rows)


@pytest.fixture
def colour_grouped_model():
    """Twelve filters, of which each consecutive four share a colour axis."""
    weights = []
    for axis in np.eye(3):
        for angle in (0, 70):
            gabor = make_colour_filter(make_gabor(angle), axis)
            weights += [gabor, -gabor]
    return create_filter_model(weights)


def score_orientation_groups(groups):
    model = create_filter_model(np.concatenate(groups), DivisiveNorm2d(16, 4))
    return striate.score(model, "filters-orientation").details


def test_groups_of_one_orientation_are_similar_in_orientation_only(gabor_grid):
    details = score_orientation_groups(gabor_grid)
    assert details["p_value"] < 0.001
    assert details["effect_size"] > 1
    assert details["measures"]["kind"]["p_value"] > 0.5
    assert {group["coverage"] for group in details["groups"]} == {0.25}


def test_groups_of_one_frequency_are_similar_in_kind_only(gabor_grid):
    details = score_orientation_groups(gabor_grid.swapaxes(0, 1))
    assert details["p_value"] > 0.5
    assert details["measures"]["kind"]["p_value"] < 0.001
    assert {group["coverage"] for group in details["groups"]} == {1}
    assert {group["purity"] for group in details["groups"]} == {1}


def test_colour_groups_are_detected_with_an_explicit_group_size(colour_grouped_model):
    result = striate.score(colour_grouped_model, "filters-color", group_size=4)
    assert result.score == pytest.approx(1, abs=1e-3)
    assert result.details["p_value"] < 0.002
    assert "no groups of 4" in result.notes[0]


def test_invalid_group_size_error_lists_the_valid_sizes(colour_grouped_model):
    with pytest.raises(striate.StriateError, match="one of 2, 3, 4, 6"):
        striate.score(colour_grouped_model, "filters-color", group_size=5)


def test_zoo_model_is_reported_with_its_initialization(cli):
    (record,) = json.loads(cli("score", "cnn2_divnorm_cifar10", "filters-color", "--json"))
    untrained = striate.score("cnn2_divnorm_cifar10", "filters-color", untrained=True)
    assert record["details"]["at_initialization"]["colour"]["difference"] == pytest.approx(untrained.score)
    assert record["details"]["group_size"] == 8
    assert record["score"] != untrained.score


@pytest.mark.parametrize(
    ("model_name", "benchmark", "expected"),
    [
        ("cnn2_divnorm_cifar10", "filters-orientation", "too small"),
        ("complexcell_mnist", "filters-color", "greyscale images"),
    ],
)
def test_incompatible_model_error_names_the_cause(cli, model_name, benchmark, expected):
    assert expected in cli("score", model_name, benchmark, fails=True)
