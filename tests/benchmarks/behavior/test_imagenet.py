import pytest

import striate
from striate.benchmarks.catalogue import load_catalogue, load_experiment
from striate.model_zoo.datasets.classes import load_imagenet_synsets
from striate.model_zoo.utils.errors import ResourceUnavailableError
from tests.support.models import create_colour_reader, create_tiny_model
from tests.support.synthetic_data import make_tinted_images, save_images


def test_partial_validation_set_is_labelled_as_subset(tmp_path):
    synsets = load_imagenet_synsets()
    for index, colour in enumerate((0, 1, 1)):  # the last class has the colour of the second
        save_images(make_tinted_images(colour, 10, 40), tmp_path / synsets[index])
    result = striate.score(create_colour_reader(32, (0, 1, 2), 1000), "ImageNet-top1", images=tmp_path)
    assert result.score == pytest.approx(2 / 3)
    assert "subset: 30 of 50,000 images" in result.title
    assert "subset" in striate.cite(result).methods


def test_scoring_requires_images():
    with pytest.raises(ResourceUnavailableError, match="requires `images`"):
        striate.score(create_tiny_model(), "ImageNet-top1")


def test_unconfigured_benchmark_cannot_be_loaded():
    with pytest.raises(ResourceUnavailableError, match="requires `images`"):
        load_experiment(load_catalogue()["ImageNet-top1"])
