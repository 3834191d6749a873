"""The details and notes that report a crop by the model's preprocessing."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.activations.response_source import TorchResponseSource
from striate.benchmarks.activations.stimuli import Stimuli


def compose_transforms(*steps):
    return transforms.Compose([*steps, transforms.ToTensor()])


def standardize_and_crop(image):
    pixels = torch.from_numpy(np.array(image.resize((64, 64)), dtype=np.float32)).movedim(2, 0)
    return ((pixels - pixels.mean()) / pixels.std())[:, 16:48, 16:48]


CENTRE_CROP = compose_transforms(transforms.Resize(64), transforms.CenterCrop(56))


def describe_stimuli(preprocess, degrees=8, offset=(0, 0), size=(200, 200)):
    source = TorchResponseSource(ModelRunner(striate.Model(nn.Conv2d(3, 2, 3), preprocess)), 8)
    return Stimuli(["blank"], [lambda: Image.new("RGB", size)], degrees, offset).describe_display(source)


@pytest.mark.parametrize(
    ("preprocess", "expected_pixels_per_degree"),
    [
        (CENTRE_CROP, 8),
        (standardize_and_crop, 8),
        (compose_transforms(transforms.CenterCrop(100)), 25),
        (compose_transforms(transforms.RandomCrop(100)), 25),
        (torchvision.models.ResNet50_Weights.IMAGENET1K_V2.transforms(), 29),
    ],
)
def test_crop_by_preprocessing_is_reported(preprocess, expected_pixels_per_degree):
    details, notes = describe_stimuli(preprocess)
    assert details["cropped"]
    assert details["pixels_per_degree"] == pytest.approx(expected_pixels_per_degree, rel=0.015)
    assert "preprocessing cropped the stimuli" in notes[0].text


def test_crop_by_a_transformers_processor_is_reported():
    transformers = pytest.importorskip("transformers")
    from striate.model_zoo.architectures.hub_networks import HubProcessor

    processor = HubProcessor(transformers.ConvNextImageProcessor(size={"shortest_edge": 56}, crop_pct=0.875))
    assert describe_stimuli(processor)[0]["visible_degrees"] == pytest.approx(7, abs=0.07)
    assert not describe_stimuli(processor.at_size(56))[0]["cropped"]


@pytest.mark.parametrize(
    "preprocess",
    [
        striate.Preprocessing(32),
        compose_transforms(transforms.Resize((32, 32), transforms.InterpolationMode.NEAREST)),
        compose_transforms(transforms.Resize(32), transforms.CenterCrop(32)),
        compose_transforms(transforms.Resize(300), transforms.GaussianBlur(21, 5)),
        compose_transforms(transforms.Resize(32), transforms.Pad(8), transforms.RandomHorizontalFlip()),
    ],
)
def test_resizing_is_not_reported_as_a_crop(preprocess):
    details, notes = describe_stimuli(preprocess)
    assert not details["cropped"]
    assert not notes


def test_square_crop_of_a_wide_stimulus_is_reported():
    details, _ = describe_stimuli(compose_transforms(transforms.Resize(32), transforms.CenterCrop(32)), size=(400, 200))
    assert details["cropped"]
    assert details["visible_degrees"] == pytest.approx(4, abs=0.1)


@pytest.mark.parametrize(("offset", "is_cropped"), [((0, 0), False), ((1.9, 0), True), ((0, -1.9), True)])
def test_stimulus_is_cropped_only_if_it_leaves_the_visible_region(offset, is_cropped):
    details, _ = describe_stimuli(CENTRE_CROP, degrees=4, offset=offset)
    assert details["cropped"] is is_cropped
    assert details["stimulus_pixels"] == pytest.approx(32, abs=0.5)
