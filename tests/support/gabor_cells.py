"""Gabor filters with known tuning, for the tuning and filter tests."""

import numpy as np

from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.filters.bank import OPPONENT_AXES
from tests.support.models import make_gabor

CELL_ORIENTATIONS = np.array([0, 45, 90, 135])
CELL_SIGMA_PX = 2.5
CELL_CYCLES_PER_DEGREE = 2**1.75  # one of the presented frequencies
CELL_CYCLES_PER_PIXEL = CELL_CYCLES_PER_DEGREE / 16.5  # at 33 pixels over 2°
FILTER_ORIENTATIONS = np.arange(16) * 11.0 + 3
LUMINANCE_AXIS = (1, 0, 0)


def make_cell_filters(phase=90.0):
    """Return a (3, 13, 13) achromatic Gabor filter for each of `CELL_ORIENTATIONS`."""
    patterns = [make_gabor(angle, CELL_CYCLES_PER_PIXEL, phase, CELL_SIGMA_PX) for angle in CELL_ORIENTATIONS]
    return [np.stack([pattern] * 3) for pattern in patterns]


def make_colour_filter(pattern, opponent_axis):
    """Return the (3, height, width) RGB weights of a spatial `pattern` along `opponent_axis`."""
    return (np.asarray(opponent_axis) @ OPPONENT_AXES)[:, None, None] * pattern


def make_luminance_gabor(angle, **gabor_options):
    """Return the RGB weights of a Gabor filter along the luminance axis."""
    return make_colour_filter(make_gabor(angle, **gabor_options), LUMINANCE_AXIS)


def create_source(model):
    """Return a response source for `model` at its own field of view."""
    return TorchResponseSource(ModelRunner(model), model.field_of_view)
