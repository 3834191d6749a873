"""Training steps read no value from the device, and small data sets stay on it."""

from unittest import mock

import pytest
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode

import striate
from striate.model_zoo.datasets.labelled import LabelledImages, move_to_device_if_small
from striate.model_zoo.training import loop
from striate.model_zoo.training.batches import iter_training_batches
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.objectives import Classification
from striate.model_zoo.training.recipe import load_recipe
from tests.support.synthetic_data import make_textures
from tests.support.training_data import save_brightness_classes

READ_FUNCTIONS = {"item", "tolist", "cpu", "numpy", "nonzero", "__bool__", "__int__", "__float__"}
CLASSIFIER_SETTINGS = {"epochs": 1, "batch_size": 2, "learning_rate": 0.001, "flip": True}  # 36 steps


class ReadRecorder(TorchFunctionMode):
    """Records the calls that would make the host wait for a device."""

    def __init__(self):
        super().__init__()
        self.reads = []

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        name = function.__name__
        has_mask = name in ("__getitem__", "__setitem__") and getattr(args[1], "dtype", None) == torch.bool
        if name in READ_FUNCTIONS or has_mask:
            self.reads.append(name)
        return function(*args, **(kwargs or {}))


@pytest.fixture
def recorder(monkeypatch):
    """A `ReadRecorder` that is active during each epoch's training steps."""
    recorder = ReadRecorder()
    run_epoch = loop._run_epoch

    def record_epoch(*arguments):
        with recorder:
            return run_epoch(*arguments)

    monkeypatch.setattr(loop, "_run_epoch", record_epoch)
    return recorder


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return save_brightness_classes(tmp_path_factory.mktemp("classes"))


def create_images(image_count):
    pixels = torch.from_numpy(make_textures(image_count, 8))
    return LabelledImages(pixels, torch.zeros(image_count, dtype=torch.int64), ["texture"])


def test_classification_reads_losses_once_per_interval(recorder, data_directory, tmp_path):
    striate.train("cnn2_divnorm_cifar10", tmp_path / "model", data=data_directory, settings=CLASSIFIER_SETTINGS)
    assert recorder.reads == ["tolist", "tolist"]


def test_slowness_reads_do_not_depend_on_step_count(recorder, tmp_path):
    Image.fromarray(make_textures(1, 64)[0]).save(tmp_path / "photograph.png")
    reads_by_run = []
    for step_count in (2, 20):
        settings = {"data": "photo-movies", "size": 8, "model.size": 8, "model.cells": 8}
        settings |= {"epochs": 1, "steps_per_epoch": step_count}
        output = tmp_path / f"steps{step_count}"
        striate.train("complexcell_mixed_movies", output, data=tmp_path / "photograph.png", settings=settings)
        reads_by_run.append(recorder.reads)
        recorder.reads = []
    assert reads_by_run[0] == reads_by_run[1]


@pytest.mark.parametrize("diverging_step", [3, 35])
def test_divergence_error_names_first_non_finite_step(diverging_step, data_directory, tmp_path, monkeypatch):
    def iter_losses(self, module, _generator):
        for step in range(1, self.steps_per_epoch + 1):
            yield module.readout.bias.sum() + (torch.nan if step >= diverging_step else 0)

    monkeypatch.setattr(Classification, "iter_losses", iter_losses)
    with pytest.raises(striate.StriateError, match=f"diverged in epoch 1, step {diverging_step}\\."):
        striate.train("cnn2_relu_cifar10", tmp_path / "model", data=data_directory, settings=CLASSIFIER_SETTINGS)
    assert not list(tmp_path.glob("model*"))


def test_flips_follow_generator_and_leave_data_set_unchanged():
    dataset = create_images(16)
    recipe = load_recipe("cnn2_relu_cifar10", {"batch_size": 16, "flip": True})
    replicas = Replicas(torch.device("cpu"))
    ((_, actual),) = iter_training_batches(dataset, recipe, replicas, torch.Generator().manual_seed(0), crop_seed=0)

    generator = torch.Generator().manual_seed(0)
    expected = create_images(16).pixels[torch.randperm(16, generator=generator)]
    is_flipped = torch.rand(16, generator=generator) < 0.5
    expected[is_flipped] = expected[is_flipped].flip(2)
    assert torch.equal(actual, expected)
    assert torch.equal(dataset.pixels, create_images(16).pixels)


@pytest.mark.parametrize(("size_ratio", "expected_device"), [(20, "meta"), (5, "cpu")])
def test_only_small_data_set_moves_to_device(size_ratio, expected_device, monkeypatch):
    dataset = create_images(4)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _device: (size_ratio * dataset.pixels.nbytes, 0))
    with mock.patch.object(torch.Tensor, "to", return_value=dataset.pixels.to("meta")):
        moved = move_to_device_if_small(dataset, torch.device("cuda"))
    assert moved.pixels.device.type == expected_device
    assert moved.labels.is_cpu
