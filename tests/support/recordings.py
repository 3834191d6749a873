"""Synthetic recordings with known values, and writers for the formats in which users bring them."""

import datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

import striate
from striate.benchmarks.recordings.roles import AmbiguousInputError
from tests.support.models import create_tiny_model
from tests.support.synthetic_data import make_textures, simulate_trials

IMAGE_COUNT = 40
IMAGES = make_textures(IMAGE_COUNT)
IMAGE_NAMES = np.array([f"{number}.png" for number in range(1, IMAGE_COUNT + 1)])
UNIT_NAMES = np.array([f"u{index}" for index in range(6)])
TRIALS = (10 + simulate_trials(IMAGES, unit_count=6, repeat_count=4)).round(3)  # (images, units, repeats)
MEANS = TRIALS.mean(-1).round(3)
SHUFFLE = np.random.default_rng(0).permutation(IMAGE_COUNT)
DEFAULT_OPTIONS = {"region": "V4", "degrees": 4}


def read_sessions(responses, images, **options):
    return striate.recordings(responses, images, **DEFAULT_OPTIONS | options).load_data()


def read_session(responses, images, **options):
    (session,) = read_sessions(responses, images, **options)
    return session


def read_rdm(rdm, images, **options):
    return read_sessions(None, images, rdm=rdm, **options)


def read_after_choice(responses, images, choice, reader=read_session, **options):
    """Assert that the input is rejected with `choice` among the options offered, and read it with that choice."""
    with pytest.raises(AmbiguousInputError) as error_info:
        reader(responses, images, **options)
    assert choice in error_info.value.choices
    return reader(responses, images, **options | choice)


def score_tiny_model(responses=None, images=IMAGES, layer="1", model=None, **options):
    options = DEFAULT_OPTIONS | options
    return striate.score(model or create_tiny_model(), layer=layer, responses=responses, images=images, **options)


def make_long_table(values, **levels):
    """Return a table with a row for each value, and a column for each axis in `levels`."""
    index = pd.MultiIndex.from_product(levels.values(), names=list(levels))
    return pd.DataFrame({"rate": values.ravel()}, index).reset_index()


def make_wide_table(rows=slice(None)):
    """Return `MEANS` with a column for each unit, and the column `image`."""
    return pd.DataFrame(MEANS[rows], columns=UNIT_NAMES).assign(image=IMAGE_NAMES[rows])


def get_pixels(session):
    images = [load_image().convert("RGB") for load_image in session.stimuli.image_loaders]
    return np.stack([np.asarray(image) for image in images]).astype(int)


def write_variables(path, **variables):
    """Write arrays as .npz, .h5 or .mat, according to the suffix of `path`."""
    variables = {name: np.asarray(value) for name, value in variables.items()}
    if path.suffix == ".npz":
        np.savez(path, **variables)
    elif path.suffix == ".mat":
        cells = {name: value.astype(object) for name, value in variables.items() if value.dtype.kind == "U"}
        scipy.io.savemat(path, variables | cells)
    else:
        with h5py.File(path, "w") as file:
            for name, value in variables.items():
                file[name] = value.astype("S") if value.dtype.kind == "U" else value
    return path


def make_nwb_file():
    import pynwb

    return pynwb.NWBFile("test", "test", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))


def write_nwb_file(nwb_file, path):
    import pynwb

    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(nwb_file)
    return path


class PixelExperiment:
    """Images of 4 × 4 blocks, and units that are linear functions of those blocks."""

    def __init__(self, image_count=140, seed=0):
        self.rng = np.random.default_rng(seed)
        blocks = self.rng.integers(20, 236, (image_count, 4, 4), dtype=np.uint8)
        self.images = blocks.repeat(8, axis=1).repeat(8, axis=2)
        self.features = (blocks.reshape(image_count, -1) - 128.0) / 62

    def sample_tuning(self, unit_count):
        """Return (images, units) noise-free responses with a variance of about 1."""
        return self.features @ self.rng.normal(size=(16, unit_count)) / 4

    def sample_trials(self, unit_count=8, repeat_count=4):
        tuning = self.sample_tuning(unit_count)
        return tuning[..., None] + self.rng.normal(size=(*tuning.shape, repeat_count))

    def save_images(self, directory):
        directory.mkdir()
        names = np.array([f"{index + 1}.png" for index in range(len(self.images))])
        for name, image in zip(names, self.images, strict=True):
            Image.fromarray(image).save(directory / name)
        return names
