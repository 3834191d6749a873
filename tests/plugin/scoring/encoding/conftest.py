import pytest

import striate
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures, simulate_trials

IMAGES = make_textures(60)
NEW_IMAGES = make_textures(9, seed=1)
TRIALS = 5 + simulate_trials(IMAGES)


def fit_tiny_model(readout="ridgecv", layer="1", model=None, responses=TRIALS, images=IMAGES, **options):
    options = {"region": "V4", "degrees": 4, "axes": "stimuli,units,repeats", "folds": 3} | options
    model = model or create_tiny_model()
    return striate.fit_encoding_model(model, None, layer, readout, responses=responses, images=images, **options)


@pytest.fixture(scope="session")
def spatial_encoder():
    """An encoding model of 3° images that are off the centre of a 4° field of view. Tests must not modify it."""
    return fit_tiny_model("spatial", degrees=3, offset=(0.4, -0.2))
