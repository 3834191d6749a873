"""The regenerated gratings match Brain-Score's."""

import numpy as np
import pytest

from striate.benchmarks.tuning.marques.stimuli import render_grating
from tests.support import reference_gratings
from tests.support.environment import needs_brainscore
from tests.support.reference_gratings import GRATING_SETS

pytestmark = [needs_brainscore, pytest.mark.parametrize("set_name", GRATING_SETS)]


def test_parameters_match_brainscore(set_name):
    actual = [
        (grating.y, grating.x, 1, grating.radius, grating.frequency, grating.orientation, grating.phase)
        for grating in GRATING_SETS[set_name]
    ]
    np.testing.assert_allclose(actual, reference_gratings.load_parameters()[set_name], atol=1e-12)


def test_pixels_match_brainscore(set_name):
    parameter_rows = reference_gratings.load_parameters()[set_name]
    for index in np.random.default_rng(0).choice(len(parameter_rows), 12):
        actual = np.asarray(render_grating(GRATING_SETS[set_name][index]))
        difference = actual - reference_gratings.render_grating(parameter_rows[index]).astype(int)
        # Where the sine is zero, its last bit decides between 127 and 128.
        assert np.abs(difference).max() <= 1
        assert np.mean(difference != 0) < 1e-4
