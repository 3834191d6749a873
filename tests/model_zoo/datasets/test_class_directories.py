"""Image sets with a directory for each class."""

import pytest
import torch

import striate
from striate.model_zoo.datasets import class_directories
from striate.model_zoo.datasets.class_directories import read_class_directories
from striate.model_zoo.datasets.labelled import LabelledFiles
from tests.support.synthetic_data import make_textures, save_images

PREPROCESSING = striate.Preprocessing(32)
BATCHES = torch.tensor([5, 0, 2]).split(2)


@pytest.fixture
def pet_directory(tmp_path):
    directory = tmp_path / "train" / "pets"  # a directory above the data set does not count as a split
    for name in ("cats", "dogs"):
        save_images(make_textures(3, 50), directory / name)
    return directory


def read_pixels(dataset, crop_seed=None):
    return torch.cat(list(dataset.iter_batches(BATCHES, crop_seed)))


def test_tiny_imagenet_layout_is_read(tmp_path):
    for name in ("train/n01/images", "train/n02/images", "val/images", "test/images"):
        save_images(make_textures(2), tmp_path / name)
    (tmp_path / "val/val_annotations.txt").write_text("1.png\tn02\t0\n2.png\tn01\t0\n")
    training_set, test_set = read_class_directories(tmp_path, PREPROCESSING)
    assert training_set.classes == ["n01", "n02"]
    assert training_set.labels.tolist() == [0, 0, 1, 1]
    assert test_set.labels.tolist() == [1, 0]


def test_directory_without_splits_has_no_test_set(pet_directory):
    training_set, test_set = read_class_directories(pet_directory, PREPROCESSING)
    assert training_set.classes == ["cats", "dogs"]
    assert test_set is None


def test_large_set_is_decoded_lazily(pet_directory, monkeypatch):
    preloaded_set, _ = read_class_directories(pet_directory, PREPROCESSING)
    monkeypatch.setattr(class_directories, "MAX_IN_MEMORY_BYTES", 0)
    lazy_set, _ = read_class_directories(pet_directory, PREPROCESSING)
    assert isinstance(lazy_set, LabelledFiles)
    assert torch.equal(read_pixels(lazy_set), preloaded_set.pixels[[5, 0, 2]])


def test_random_crops_depend_on_seed(pet_directory):
    dataset, _ = read_class_directories(pet_directory, PREPROCESSING, crop=True)
    crops = read_pixels(dataset, crop_seed=1)
    assert torch.equal(crops, read_pixels(dataset, crop_seed=1))
    assert not torch.equal(crops, read_pixels(dataset, crop_seed=2))
    assert not torch.equal(crops, read_pixels(dataset))
