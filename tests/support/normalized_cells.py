"""Gabor filters under divisive normalization, whose responses to gratings have a closed form."""

import numpy as np
from torch import nn

from striate.model_zoo.layers import DivisiveNorm2d
from tests.support.gabor_cells import CELL_CYCLES_PER_PIXEL, CELL_SIGMA_PX
from tests.support.models import create_filter_model, make_gabor

GAIN = 10.0


def make_quadrature_filters():
    """Return even and odd filters at 0° and then at 90°. Each one's preferred grating of contrast c drives it by c."""
    filters = []
    for angle in (0, 90):
        for phase in (0, 90):
            pattern = make_gabor(angle, CELL_CYCLES_PER_PIXEL, phase, CELL_SIGMA_PX)
            carrier = make_gabor(angle, CELL_CYCLES_PER_PIXEL, phase, np.inf)
            amplitude = 3 * 127 / 255 * (pattern * carrier).sum()
            filters.append(np.stack([pattern / amplitude] * 3))
    return filters


def create_normalized_model(sigma, group_size=4):
    """Return the quadrature filters under `DivisiveNorm2d`, which is the layer "1"."""
    return create_filter_model(make_quadrature_filters(), DivisiveNorm2d(4, group_size, GAIN, sigma))


def create_rectified_model():
    """Return the quadrature filters under a ReLU, which is the layer "1"."""
    return create_filter_model(make_quadrature_filters(), nn.ReLU())
