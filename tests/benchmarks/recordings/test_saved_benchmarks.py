import numpy as np
import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue
from tests.support.recordings import IMAGES, MEANS, TRIALS


@pytest.fixture
def options(tmp_path, image_directory):
    np.save(tmp_path / "a.npy", TRIALS)
    files = ["--responses", tmp_path / "a.npy", "--images", image_directory]
    return [*files, "--image-order", "natural", "--region", "V4", "--degrees", "2"]


@pytest.fixture
def saved_name(tmp_path, options, cli):
    """The name of a benchmark that was saved with 6 units, and whose source file now has 5."""
    cli("add-benchmark", "Lab.V4-pls", *options)
    np.save(tmp_path / "a.npy", MEANS[:, :5])
    return "Lab.V4-pls"


def test_saved_benchmark_is_independent_of_source_file(saved_name):
    assert striate.score("cnn2_relu_cifar10", saved_name, "block1.pool").details["units"] == 6


def test_existing_benchmark_requires_overwrite(saved_name, options, cli):
    assert "--overwrite" in cli("add-benchmark", saved_name, *options, fails=True)
    assert len(load_catalogue()[saved_name].load_data()[0].units) == 6


def test_overwrite_replaces_data_and_increments_version(saved_name, options, cli):
    first = striate.score("complexcell_mnist", saved_name)
    cli("add-benchmark", saved_name, *options, "--overwrite")
    second = striate.score("complexcell_mnist", saved_name)
    assert (first.version, second.version, second.details["units"]) == (1, 2, 5)


@pytest.mark.parametrize("name", ["../escape", "simulated.V1-pls"])
def test_invalid_or_built_in_name_is_rejected(options, cli, name):
    assert "name" in cli("add-benchmark", name, *options, "--overwrite", fails=True)


def test_overwriting_damaged_manifest_increments_version(cache):
    striate.add_benchmark("Lab", TRIALS, IMAGES, region="V4", degrees=4)
    (cache / "benchmarks/Lab/benchmark.json").write_text("{")
    with pytest.raises(striate.StriateError, match="overwrite"):
        striate.add_benchmark("Lab", MEANS, IMAGES, region="V4", degrees=4)
    assert striate.add_benchmark("Lab", MEANS, IMAGES, region="V4", degrees=4, overwrite=True).version == 2
