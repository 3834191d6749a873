"""The details of a tuning result."""

import striate
from striate.model_zoo.layers import DivisiveNorm2d
from tests.support.gabor_cells import make_cell_filters
from tests.support.models import create_filter_model


def test_squared_filters_are_counted_as_frequency_doubling():
    model = create_filter_model(make_cell_filters(), DivisiveNorm2d(4, 1, sigma=100))
    result = striate.score(model, "Ringach2002.V1-modulation_ratio", "1")
    assert result.details["frequency_doubling_units"] == 4
