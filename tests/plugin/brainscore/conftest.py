"""Synthetic recordings, and Brain-Score benchmarks built on them."""

from pathlib import Path

import numpy as np
import pytest

import striate
from tests.support.brainscore_objects import make_reference_benchmark, make_reference_train_test_benchmark
from tests.support.environment import brainscore
from tests.support.synthetic_data import make_textures, save_images, simulate_trials


@pytest.fixture(scope="module")
def registration():
    """Register striate with Brain-Score, and afterwards delete the files that `brainscore_vision.score` leaves."""
    striate.register()
    yield
    for path in Path(brainscore.__file__).parent.parent.glob("conda_score--*.pkl"):
        path.unlink(missing_ok=True)


@pytest.fixture
def reference_benchmark(tmp_path):
    """A `NeuralBenchmark` with 60 stimuli and stratified splits."""
    images = make_textures(60)
    paths = [tmp_path / name for name in save_images(images, tmp_path)]
    return make_reference_benchmark(simulate_trials(images), paths, 4, f"small-{tmp_path.name}", stratified=True)


@pytest.fixture
def image_paths(tmp_path):
    """The files of the 130 stimuli of `trials`."""
    return [tmp_path / name for name in save_images(make_textures(130), tmp_path)]


@pytest.fixture
def subjects():
    """The subject of each unit of `trials`."""
    return ["a"] * 4 + ["b"] * 4 + ["c"] * 4


@pytest.fixture
def trials():
    """(130 stimuli, 12 units, 4 repeats) from three subjects with increasing noise."""
    return simulate_trials(make_textures(130), 12, 4, np.repeat([0.3, 1, 2], 4)[:, None])


@pytest.fixture
def make_fixed_split_benchmark(trials, image_paths, subjects):
    """A factory of `TrainTestNeuralBenchmark`s with 100 training and 30 test stimuli."""

    def make_benchmark(metric_name, trials=trials, **options):
        metric = brainscore.load_metric(metric_name)
        return make_reference_train_test_benchmark(
            trials[:100], trials[100:], image_paths, 4, metric, subjects, **options
        )

    return make_benchmark
