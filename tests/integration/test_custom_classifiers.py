"""Users' classifiers on a robustness benchmark: preprocessing, the choice of logits, and the order of classes."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from torch import nn
from torchvision import transforms

import striate
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from tests.support.custom_modules import FunctionLayer
from tests.support.models import create_colour_reader
from tests.support.synthetic_data import make_textures, make_tinted_images, save_images

BENCHMARK = "CIFAR-10-C-regenerated"


@pytest.fixture(scope="module")
def benchmark_options(tmp_path_factory):
    """Options for `BENCHMARK` with impulse noise on three classes, each of one tint."""
    directory = tmp_path_factory.mktemp("images")
    for class_index in range(3):
        save_images(make_tinted_images(class_index, 10, 32), directory / CIFAR_10_CLASSES[class_index])
    return {"images": directory, "corruptions": "impulse_noise", "severities": 5}


def create_classifier(transform_logits):
    """Return a classifier with perfect clean accuracy whose output is `transform_logits(logits)`."""
    model = create_colour_reader(32, (0, 1, 2), 10)
    return striate.Model(nn.Sequential(model.module, FunctionLayer(transform_logits)), model.preprocess)


def test_custom_preprocessing_is_applied_after_the_corruption(benchmark_options):
    input_batches = []

    def record_batch(images):
        input_batches.append(images)
        return images

    network = nn.Sequential(FunctionLayer(record_batch), create_colour_reader(32, (0, 1, 2), 10).module)

    def measure_saturated_fraction(*image_transforms):
        input_batches.clear()
        preprocess = transforms.Compose([transforms.Resize(32), *image_transforms, transforms.ToTensor()])
        striate.score(network, BENCHMARK, preprocess=preprocess, **benchmark_options)
        return max(float((batch == 1).float().mean()) for batch in input_batches)

    assert measure_saturated_fraction() > 0.01
    assert measure_saturated_fraction(lambda image: image.filter(ImageFilter.MedianFilter(3))) < 0.003


def test_output_named_logits_is_scored(benchmark_options):
    model = create_classifier(lambda logits: {"aux": -logits, "logits": logits})
    assert striate.score(model, BENCHMARK, **benchmark_options).details["clean_accuracy"] == 1


def test_ambiguous_outputs_are_refused(benchmark_options):
    model = create_classifier(lambda logits: (-logits, logits))
    with pytest.raises(striate.StriateError, match="2 outputs that could be its logits"):
        striate.score(model, BENCHMARK, **benchmark_options)


def test_permuted_classes_require_allow_chance(benchmark_options):
    model = create_colour_reader(32, (1, 2, 0), 10)
    with pytest.raises(striate.StriateError, match="probably not in the order.*allow_chance=True"):
        striate.score(model, BENCHMARK, **benchmark_options)
    assert striate.score(model, BENCHMARK, allow_chance=True, **benchmark_options).details["clean_accuracy"] == 0


def test_16_bit_image_is_corrupted_like_its_8_bit_equivalent():
    pixels = make_textures(1, 224)[0, ..., 0]
    corrupt = striate.Corrupt("contrast", 2)
    expected = corrupt(Image.fromarray(pixels))
    actual = corrupt(Image.fromarray(pixels.astype(np.uint16) * 257))
    assert np.array_equal(np.asarray(actual), np.asarray(expected))
