"""The experiments agree with the closed forms of Gabor filters under a ReLU and under divisive normalization."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import striate
from striate.benchmarks.tuning.physiology.dataset import record_tuning_dataset
from striate.benchmarks.tuning.physiology.recorder import StimulusRecorder
from striate.benchmarks.tuning.physiology.stimuli import Grating, render_stimuli
from striate.model_zoo.utils.images import make_float_image
from tests.support.gabor_cells import CELL_CYCLES_PER_DEGREE, create_source
from tests.support.models import create_filter_model, create_tiny_model
from tests.support.normalized_cells import (
    GAIN,
    create_normalized_model,
    create_rectified_model,
    make_quadrature_filters,
)

SIGMA = 0.15


class IsoOrientedSurround(nn.Module):
    def forward(self, drive):
        return drive.relu() / (1 + 20 * drive.square().mean((2, 3), keepdim=True))


class PositionReadout(nn.Module):
    """One unit for each (channel, row, column) of a map."""

    def __init__(self, positions):
        super().__init__()
        self.positions = positions

    def forward(self, maps):
        return torch.stack([maps[:, channel, row, column] for channel, row, column in self.positions], dim=1)


class BlackBox:
    """A response source that hides the runner of `model`."""

    runner = None

    def __init__(self, model):
        self.degrees = model.field_of_view
        self.record = create_source(model).record


@pytest.fixture(scope="module")
def normalized():
    return striate.measure_tuning(create_normalized_model(SIGMA), "1")


@pytest.fixture(scope="module")
def rectified():
    return striate.measure_tuning(create_rectified_model(), "1")


def test_normalized_contrast_response_matches_closed_form(normalized):
    # The pool of a quadrature pair is c², and the mean of the numerator over phases is c² / 2.
    contrasts = normalized["contrast"].values
    expected = GAIN / 2 * contrasts**2 / (SIGMA**2 + contrasts**2)
    np.testing.assert_allclose(normalized["contrast_response"], np.tile(expected, (4, 1)), rtol=2e-3)
    assert normalized["c50"].values == pytest.approx(SIGMA, rel=2e-3)
    assert normalized["exponent"].values == pytest.approx(2, rel=2e-3)
    assert normalized["fit_quality"].values == pytest.approx(1)


def test_normalized_plaid_response_matches_closed_form(normalized):
    tests = normalized["test_contrast"].values
    masks = normalized["mask_contrast"].values[:, None]
    expected = GAIN / 2 * tests**2 / (SIGMA**2 + tests**2 + masks**2)
    np.testing.assert_allclose(normalized["plaid_response"], np.tile(expected, (4, 1, 1)), atol=5e-3)
    assert normalized["cross_orientation_index"].values == pytest.approx(0.25 / (SIGMA**2 + 0.5), abs=2e-3)
    assert normalized["c50_shift"].values == pytest.approx(np.log2(np.hypot(SIGMA, 0.5) / SIGMA), abs=0.01)


def test_groups_of_one_saturate_without_cross_orientation_suppression():
    dataset = striate.measure_tuning(create_normalized_model(SIGMA, group_size=1), "1")
    assert dataset["cross_orientation_index"].values == pytest.approx(0, abs=2e-3)
    assert dataset["c50_shift"].values == pytest.approx(0, abs=0.02)
    assert (dataset["saturation_index"] > 0.3).all()
    assert (dataset["bandwidth_change"] > 3).all()  # a saturating output nonlinearity broadens the tuning


def test_rectified_filter_has_no_signature_of_normalization(rectified):
    for name in ("saturation_index", "cross_orientation_index", "bandwidth_change", "parallel_suppression"):
        assert rectified[name].values == pytest.approx(0, abs=0.05), name
    assert rectified["exponent"].values == pytest.approx(1, abs=0.01)
    assert rectified["c50"].isnull().all()
    assert rectified["c50_shift"].isnull().all()


def test_grating_indices_match_the_filters(rectified):
    assert rectified["preferred_orientation"].values == pytest.approx([0, 0, 90, 90], abs=2)
    assert rectified["peak_spatial_frequency"].values == pytest.approx(CELL_CYCLES_PER_DEGREE)
    assert rectified["modulation_ratio"].values == pytest.approx(np.pi / 2, abs=0.1)
    assert rectified["peak_response"].values == pytest.approx(1 / np.pi, rel=0.06)


def test_indices_are_invariant_to_gain_and_offset(normalized):
    model = create_normalized_model(SIGMA)
    batch_norm = nn.BatchNorm2d(4)
    batch_norm.running_mean.fill_(7)
    batch_norm.running_var.fill_(9)
    model.module.append(batch_norm)
    dataset = striate.measure_tuning(model, "2", experiments=["gratings", "contrast", "plaid"])
    assert dataset["blank_activation"].values == pytest.approx(-7 / 3, abs=1e-4)
    for name in ("circular_variance", "c50", "cross_orientation_index"):
        assert dataset[name].values == pytest.approx(normalized[name].values, abs=1e-3)


def test_iso_oriented_surround_suppresses_only_when_parallel():
    model = create_filter_model(make_quadrature_filters(), IsoOrientedSurround())
    dataset = striate.measure_tuning(model, "1", experiments="surround")
    assert (dataset["parallel_suppression"] > 0.5).all()
    assert dataset["orthogonal_suppression"].values == pytest.approx(0, abs=0.1)
    assert (dataset["surround_selectivity"] > 0.45).all()


def test_patches_are_centred_on_each_unit_of_a_vector(rectified):
    model = create_rectified_model()
    model.module.append(PositionReadout([(0, 7, 24), (2, 25, 9), (0, 16, 16)]))
    dataset = striate.measure_tuning(model, "2", experiments="size")
    assert dataset["receptive_field_x"].values * 16.5 == pytest.approx([8, -7, 0], abs=0.8)
    assert dataset["receptive_field_y"].values * 16.5 == pytest.approx([9, -9, 0], abs=0.8)
    expected = rectified["size_response"].values[0]
    for curve in dataset["size_response"].values:
        assert curve / curve.max() == pytest.approx(expected / expected.max(), abs=0.06)


def test_affine_custom_preprocessing_keeps_low_contrasts(normalized):
    model = create_normalized_model(SIGMA)
    preprocess = model.preprocess
    custom_model = replace(model, preprocess=lambda image: preprocess(image))
    dataset = striate.measure_tuning(custom_model, "1", experiments="contrast")
    assert dataset.attrs["stimulus_precision"] == "floating point"
    np.testing.assert_allclose(dataset["contrast_response"], normalized["contrast_response"], rtol=0.01)


def test_nonlinear_preprocessing_is_reported_as_8_bit(capsys):
    model = create_rectified_model()
    preprocess = model.preprocess
    cubed_model = replace(model, preprocess=lambda image: preprocess(image) ** 3)
    dataset = striate.measure_tuning(cubed_model, "1", experiments="contrast")
    assert dataset.attrs["stimulus_precision"] == "8-bit"
    assert "8-bit" in capsys.readouterr().err
    assert dataset["exponent"].values == pytest.approx(3, abs=0.2)


@pytest.mark.slow
def test_black_box_is_measured_with_8_bit_images():
    dataset = record_tuning_dataset("box", BlackBox(create_normalized_model(SIGMA)), "1", ["plaid"])
    assert dataset.attrs["stimulus_precision"] == "8-bit"
    assert dataset["cross_orientation_index"].values == pytest.approx(0.25 / (SIGMA**2 + 0.5), abs=0.02)


@pytest.mark.parametrize("layer", ["1", "3"])
def test_cropped_recording_matches_full_forward_pass(layer):
    model = create_tiny_model()
    recorder = StimulusRecorder(create_source(model), layer)
    stimuli = [
        (Grating(45, 1.2, 30, 0.01),),
        (Grating(0, 2, 0, diameter=0.4), Grating(90, 2, 120, diameter=0.4, is_surround=True)),
        (Grating(15, 1, 0, diameter=0.3, offset_px=(2, -1)),),
    ]
    images = [make_float_image(128 + 127 * image.numpy()) for image in render_stimuli(recorder.display, stimuli)]
    with torch.no_grad():
        maps = model.module[: int(layer) + 1](torch.stack([model.preprocess(image) for image in images]))
    centre = maps.shape[-1] // 2
    assert recorder._cropped_forward is not None
    np.testing.assert_allclose(recorder.record_stimuli(stimuli), maps[..., centre, centre], atol=1e-5)
