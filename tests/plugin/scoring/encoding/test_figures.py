"""The figures of an encoding model show its numbers, and synthesis finds a known optimum."""

import numpy as np
import pytest
import torch
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.neural.synthesis import RMS_CONTRAST, synthesize_images
from tests.plugin.scoring.encoding.conftest import NEW_IMAGES, TRIALS, fit_tiny_model
from tests.support.models import create_tiny_model


def test_predictions_and_reliability_show_the_held_out_values(spatial_encoder):
    held_out = spatial_encoder.held_out
    unit = spatial_encoder.metadata.units[4]
    (axes,) = striate.plot("predictions", spatial_encoder, unit=unit).axes
    expected = np.stack([held_out["observed"][:, 4], held_out["predicted"][:, 4]], 1)
    np.testing.assert_array_equal(axes.collections[0].get_offsets(), expected)
    (axes,) = striate.plot("reliability", spatial_encoder).axes
    expected = np.stack([held_out["reliability"], held_out["r"]], 1)
    np.testing.assert_array_equal(axes.collections[0].get_offsets(), expected)


def test_receptive_fields_are_drawn_in_degrees(spatial_encoder):
    fields = spatial_encoder.receptive_fields
    overview, _ = striate.plot("receptive-fields", spatial_encoder, unit=fields["unit"].values[0]).axes
    np.testing.assert_array_equal(overview.collections[0].get_offsets(), np.stack([fields["x"], fields["y"]], 1))
    assert overview.get_xlim() == overview.get_ylim() == (-2, 2)


def test_exciting_images_are_the_extremes_of_the_predictions(spatial_encoder):
    unit = spatial_encoder.metadata.units[1]
    responses = spatial_encoder.predict(NEW_IMAGES).sel(unit=unit).values
    panels = striate.plot("exciting-images", spatial_encoder, images=NEW_IMAGES, unit=[unit]).axes
    np.testing.assert_array_equal(panels[0].images[0].get_array(), NEW_IMAGES[responses.argmax()])
    np.testing.assert_array_equal(panels[-1].images[0].get_array(), NEW_IMAGES[responses.argmin()])


def test_synthesis_recovers_a_linear_filter_within_the_stimulus():
    images = np.random.default_rng(0).integers(0, 256, (300, 4, 4, 3), dtype=np.uint8)
    linear_filter = np.random.default_rng(1).normal(size=(4, 4, 3))
    responses = np.einsum("nyxc,yxc->n", images, linear_filter)[:, None, None] * np.ones((1, 2, 1)) * [[1], [-1]]
    model = striate.Model(nn.Sequential(nn.AvgPool2d(1)), striate.Preprocessing(8), 4)
    encoder = fit_tiny_model("ridge", "0", model, responses, images, degrees=2, offset=(1, 1))
    with torch.no_grad():
        synthesized, _ = synthesize_images(ModelRunner(encoder.to_model()), encoder.metadata, [0, 1])
    expected = np.zeros((8, 8, 3))
    expected[:4, 4:] = RMS_CONTRAST * linear_filter / np.sqrt(np.mean(linear_filter**2))
    np.testing.assert_allclose(synthesized - 128 / 255, [expected, -expected], atol=0.005)


def test_unavailable_figure_names_the_cause():
    encoder = fit_tiny_model(responses=TRIALS[..., :1])
    cases = [
        ("reliability", encoder, {}, "repeated trials"),
        ("receptive-fields", encoder, {}, "`readout=spatial`"),
        ("exciting-images", encoder, {}, "requires `images`"),
        ("predictions", encoder, {"unit": "absent"}, "Unknown unit"),
        ("synthesis", create_tiny_model(), {}, "requires an encoding model"),
    ]
    for kind, model, options, message in cases:
        with pytest.raises(striate.StriateError, match=message):
            striate.plot(kind, model, **options)
