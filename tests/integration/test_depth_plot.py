"""The plot of a model's score against the depth of its layers."""

import pytest

import striate
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures, simulate_trials


def test_depth_plot_shows_layer_scores_and_ceiling():
    images = make_textures(60)
    recording_options = {"responses": simulate_trials(images), "images": images, "region": "V4", "degrees": 4}
    results = striate.score(create_tiny_model(), layer=["1", "3"], **recording_options)
    (axes,) = striate.plot("depth", create_tiny_model(), **recording_options).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "3"]
    plotted_values = [list(line.get_ydata()) for line in axes.lines]
    assert pytest.approx([result.raw for result in results], abs=1e-4) in plotted_values
    assert pytest.approx([results[0].raw_ceiling] * 2) in plotted_values
