"""Reading the released ImageNet-C and CIFAR-C files."""

import shutil
import tarfile

import numpy as np
import pytest

import striate
from tests.support.corrupted_images import score_regenerated
from tests.support.models import create_colour_reader
from tests.support.synthetic_data import make_tinted_images

CIFAR_LABELS = (4, 0, 9)


@pytest.fixture
def cifar_directory(tmp_path):
    """A CIFAR-10-C release of fog, whose images at severities 3 and 5 have the colour of another class."""
    images_by_class = [make_tinted_images(colour_index, 2, 32) for colour_index in range(3)]
    matching = np.concatenate(images_by_class)
    mismatched = np.concatenate(images_by_class[1:] + images_by_class[:1])
    np.save(tmp_path / "fog.npy", np.concatenate([matching, matching, mismatched, matching, mismatched]))
    np.save(tmp_path / "labels.npy", np.tile(np.repeat(CIFAR_LABELS, 2), 5))
    return tmp_path


def test_every_release_layout_gives_the_regenerated_accuracies(clean_directory, release_directory, tmp_path):
    model = create_colour_reader(patch_size=1)
    expected = score_regenerated(model, clean_directory).details
    assert expected["accuracy"]["gaussian_noise"]["5"] < 0.9
    tar_directory = tmp_path / "tars"
    tar_directory.mkdir()
    for family, corruption in (("noise", "gaussian_noise"), ("digital", "contrast")):
        shutil.copytree(release_directory / corruption, tmp_path / "by_family" / family / corruption)
        with tarfile.open(tar_directory / f"{family}.tar", "w") as archive:
            archive.add(release_directory / corruption, corruption)
    zip_path = shutil.make_archive(tmp_path / "all", "zip", release_directory)
    for path in (release_directory, tmp_path / "by_family", tar_directory, zip_path):
        actual = striate.score(model, "ImageNet-C", images=path, clean_images=clean_directory).details
        assert actual["accuracy"] == expected["accuracy"]
        assert actual["clean_accuracy"] == expected["clean_accuracy"]


def test_cifar_arrays_are_split_by_severity(cifar_directory):
    result = striate.score(create_colour_reader(32, CIFAR_LABELS, 10), "CIFAR-10-C", images=cifar_directory)
    assert result.details["accuracy"] == {"fog": {"1": 1, "2": 1, "3": 0, "4": 1, "5": 0}}
    assert result.score == 0.6


def test_cifar_10_files_are_rejected_by_cifar_100_c(cifar_directory):
    with pytest.raises(striate.StriateError, match="labels run from 0 to 9"):
        striate.score(create_colour_reader(32, CIFAR_LABELS, 100), "CIFAR-100-C", images=cifar_directory)
