"""The grating recordings recover the tuning of cells with known properties."""

import numpy as np
import pytest
import torch
from torch import nn

from striate.benchmarks.tuning.session import TuningSession
from striate.model_zoo.layers import ComplexCell2d
from tests.support.gabor_cells import (
    CELL_CYCLES_PER_DEGREE,
    CELL_CYCLES_PER_PIXEL,
    CELL_ORIENTATIONS,
    CELL_SIGMA_PX,
    create_source,
    make_cell_filters,
)
from tests.support.models import create_filter_model


class Surround(nn.Module):
    def forward(self, drive):
        return drive.relu() / (1 + nn.functional.avg_pool2d(drive.square(), 31, 1, 15))


@pytest.fixture(scope="module")
def simple_cells():
    return TuningSession(create_source(create_filter_model(make_cell_filters(), nn.ReLU())), "1")


def test_rectified_gabor_has_the_modulation_ratio_of_a_half_wave(simple_cells):
    assert simple_cells.compute_property("modulation_ratio") == pytest.approx(np.pi / 2, abs=0.15)


def test_preferred_grating_matches_the_filter(simple_cells):
    assert simple_cells.compute_property("preferred_orientation") == pytest.approx(CELL_ORIENTATIONS, abs=2)
    assert simple_cells.compute_property("peak_spatial_frequency") == pytest.approx(CELL_CYCLES_PER_DEGREE)
    assert (simple_cells.compute_property("orthogonal_preferred_ratio") < 0.05).all()


def test_rectified_gabor_has_no_surround_suppression(simple_cells):
    assert (simple_cells.compute_property("surround_suppression_index") < 0.05).all()


def test_bandwidths_match_the_gaussian_envelope(simple_cells):
    # A Gaussian envelope of σ pixels falls to half power √ln 2 / 2πσ cycles per pixel from its peak.
    relative_half_width = np.sqrt(np.log(2)) / (2 * np.pi * CELL_SIGMA_PX * CELL_CYCLES_PER_PIXEL)
    expected_ratio = 100 * (1 - relative_half_width) / (1 + relative_half_width)
    assert simple_cells.compute_property("spatial_frequency_bandwidth") == pytest.approx(expected_ratio, abs=5)
    expected_degrees = np.degrees(relative_half_width)  # smoothing increases the measured value
    assert simple_cells.compute_property("orientation_bandwidth") == pytest.approx(expected_degrees, abs=6)


def test_energy_cell_is_unmodulated():
    model = create_filter_model(make_cell_filters())
    model.module[0] = ComplexCell2d(3, 4, 13, kind="energy")
    model.module[0].weight.data = torch.tensor(np.array(make_cell_filters(0) + make_cell_filters(90))).float()
    session = TuningSession(create_source(model), "0")
    assert (session.compute_property("modulation_ratio") < 0.05).all()
    assert (session.compute_property("second_harmonic_ratio") < 0.1).all()


def test_divisive_surround_is_detected():
    session = TuningSession(create_source(create_filter_model(make_cell_filters(), Surround())), "1")
    assert (session.compute_property("surround_suppression_index") > 0.6).all()
    assert (session.compute_property("grating_summation_field") < 0.5).all()
    assert (session.compute_property("surround_diameter") > 0.5).all()
