"""Equality of prefetched inputs with those of a sequential loop, for each kind of preprocessing."""

import random
import threading
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.models import ResNet18_Weights

import striate
from striate.benchmarks.activations import input_batches
from striate.benchmarks.activations.input_batches import is_pure_transform, iter_input_batches
from striate.model_zoo.utils import prefetch
from striate.model_zoo.utils.devices import fork_rng
from striate.model_zoo.utils.images import make_float_image
from tests.support.synthetic_data import make_textures

CPU = torch.device("cpu")
IMAGES = make_textures(23, 20)
CROP = transforms.Compose([transforms.Resize(16), transforms.CenterCrop(12), transforms.ToTensor()])
RANDOM_CROP = transforms.Compose([transforms.RandomCrop(12), transforms.ToTensor()])


@pytest.fixture(autouse=True)
def _use_several_workers(monkeypatch):
    monkeypatch.setattr(prefetch, "MIN_ITEM_SECONDS", 0)
    for module in (prefetch, input_batches):
        monkeypatch.setattr(module, "count_workers", lambda _: 3)


def add_noise(image):
    return CROP(image) + torch.rand(1) + np.random.rand() + random.random()


@pytest.mark.parametrize("preprocess", [striate.Preprocessing(16), CROP, RANDOM_CROP, add_noise])
def test_inputs_equal_those_of_a_sequential_loop(preprocess):
    images = [Image.fromarray(pixels) for pixels in IMAGES]
    images[3] = images[3].convert("L")
    images[7] = make_float_image(IMAGES[7] * 0.9)
    is_default = isinstance(preprocess, striate.Preprocessing)
    with fork_rng(0):
        expected = torch.stack([preprocess(image if is_default else image.convert("RGB")) for image in images])
    image_loaders = [partial(images.__getitem__, index) for index in range(len(images))]
    with fork_rng(0):
        batches = list(iter_input_batches(preprocess, [image_loaders[:16], image_loaders[16:]], CPU, False))
    assert [len(batch) for batch in batches] == [16, 7]
    assert torch.equal(torch.cat(batches), expected)


def test_only_deterministic_library_transforms_are_pure():
    assert is_pure_transform(CROP)
    assert is_pure_transform(ResNet18_Weights.DEFAULT.transforms())
    assert not is_pure_transform(RANDOM_CROP)
    assert not is_pure_transform(transforms.Compose([CROP, transforms.Lambda(abs)]))
    assert not is_pure_transform(type("Resize", (transforms.Resize,), {})(8))


def test_user_preprocess_runs_in_the_calling_thread_and_loaders_in_workers():
    threads = {"load": set(), "preprocess": set()}

    def load_image():
        threads["load"].add(threading.current_thread())
        return Image.fromarray(IMAGES[0])

    def preprocess(image):
        threads["preprocess"].add(threading.current_thread())
        return CROP(image)

    list(iter_input_batches(preprocess, [[load_image] * 4] * 3, CPU, False))
    assert threads["preprocess"] == {threading.current_thread()}
    assert threads["load"] - threads["preprocess"]


@pytest.mark.parametrize("error_type", [ArithmeticError, KeyboardInterrupt])
def test_error_in_user_preprocess_reaches_the_caller_and_stops_the_workers(error_type):
    def preprocess(image):
        if np.array_equal(image, IMAGES[11]):
            raise error_type("image 11")
        return CROP(image)

    threads_before = set(threading.enumerate())
    with pytest.raises(error_type, match="image 11"):
        striate.extract(nn.Sequential(nn.ReLU()), "0", images=IMAGES, preprocess=preprocess, device="cpu")
    assert set(threading.enumerate()) <= threads_before
