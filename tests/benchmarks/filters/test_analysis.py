"""`striate.filters` and `striate.match_filters` recover the properties of known filters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from torch import nn

import striate
from tests.support.gabor_cells import FILTER_ORIENTATIONS, LUMINANCE_AXIS, make_colour_filter, make_luminance_gabor
from tests.support.models import create_filter_model, make_gabor

MIN_AXIS_COSINE = np.cos(np.radians(5))


def compute_orientation_errors(actual, expected):
    return np.abs((np.asarray(actual) - expected + 90) % 180 - 90)


def compute_axis_cosines(table, expected_axes):
    return np.abs((table.filter(like="axis_").values * expected_axes).sum(1))


def test_gabor_parameters_are_recovered_through_input_standardization():
    generator = np.random.default_rng(0)
    axes = stats.special_ortho_group(3, seed=0).rvs(16)[:, 0]
    frequencies = generator.uniform(0.15, 0.3, 16)
    phases = generator.uniform(0, 360, 16)
    patterns = map(make_gabor, FILTER_ORIENTATIONS, frequencies, phases)
    weights = np.stack(list(map(make_colour_filter, patterns, axes)))
    weights += 0.01 * generator.normal(size=weights.shape)
    table = striate.filters(create_filter_model(weights, std=(0.1, 0.3, 0.9)))
    assert compute_orientation_errors(table.orientation, FILTER_ORIENTATIONS).max() < 2
    assert compute_orientation_errors(table.gabor_orientation, FILTER_ORIENTATIONS).max() < 2
    assert np.abs(table.frequency - frequencies).max() < 0.02
    assert table.gabor_quality.min() > 0.99
    assert np.abs(table.gabor_frequency - frequencies).max() < 0.005
    assert np.abs(table.gabor_width - 2).max() < 0.1
    assert compute_axis_cosines(table, axes).min() > MIN_AXIS_COSINE


def test_orientation_is_that_of_the_stripes_and_increases_anticlockwise():
    horizontal_line = np.zeros((9, 9))
    horizontal_line[4] = 1
    patterns = [horizontal_line, np.eye(9)[::-1], horizontal_line.T, np.eye(9)]  # ─ ╱ │ ╲
    weights = [make_colour_filter(pattern - pattern.mean(), LUMINANCE_AXIS) for pattern in patterns]
    table = striate.filters(create_filter_model(weights))
    assert compute_orientation_errors(table.orientation, [0, 45, 90, 135]).max() < 1


def test_cell_types_are_classified():
    blob = make_gabor(0, frequency=0)
    weights = [
        make_luminance_gabor(30),
        make_colour_filter(blob, (0, 1, 0)),
        make_colour_filter(make_gabor(30, phase=90), (0, 0, 1)),
        make_colour_filter(blob, LUMINANCE_AXIS),
    ]
    table = striate.filters(create_filter_model(weights))
    assert list(table.cell_type) == ["oriented", "single-opponent", "double-opponent", "other"]
    assert list(table.colour_selectivity) == pytest.approx([0, 1, 1, 0], abs=0.01)


def test_zero_filter_has_undefined_properties():
    gabor = make_luminance_gabor(30)
    table = striate.filters(create_filter_model([gabor, 0 * gabor]))
    assert list(table.cell_type) == ["oriented", "other"]
    assert table.iloc[1].drop(["layer", "filter", "cell_type"]).isna().all()


def test_deeper_layer_is_measured_from_its_responses():
    orientations = FILTER_ORIENTATIONS[::4]
    axes = [(1, 0, 0), (0, 1, 0), (0.6, 0, 0.8), (0, 0.8, -0.6)]
    patterns = [make_gabor(angle, phase=90) for angle in orientations]
    weights = list(map(make_colour_filter, patterns, axes))
    table = striate.filters(create_filter_model(weights, nn.ReLU()), "1")
    assert compute_orientation_errors(table.orientation, orientations).max() < 2
    assert table.gabor_quality.min() > 0.9
    assert compute_axis_cosines(table, axes).min() > MIN_AXIS_COSINE


def test_small_filters_have_colour_selectivity_but_no_orientation(cli, tmp_path):
    cli("filters", "cnn2_divnorm_cifar10", "-o", tmp_path / "filters.csv")
    table = pd.read_csv(tmp_path / "filters.csv")
    assert len(table) == 32
    assert table.orientation.isna().all()
    assert table.colour_selectivity.between(0, 1).all()


def test_matching_recovers_a_permutation():
    weights = np.stack([make_luminance_gabor(angle) for angle in FILTER_ORIENTATIONS])
    permutation = np.random.default_rng(0).permutation(16)
    pairs = striate.match_filters(create_filter_model(weights), create_filter_model(-3 * weights[permutation]))
    assert (permutation[pairs.filter_b] == pairs.filter_a).all()
    assert pairs.attrs["chance"] < 0.8 < pairs.attrs["similarity"]
