"""The preprocessing and the classes of a classifier of corrupted images."""

import pytest

import striate
from tests.support.corrupted_images import score_regenerated
from tests.support.models import create_colour_reader


def test_images_are_not_cropped(clean_directory):
    details = score_regenerated(create_colour_reader(), clean_directory).details
    assert details["clean_accuracy"] == 1
    assert details["accuracy"]["contrast"]["1"] == 1


def test_wrong_output_count_raises_error(clean_directory):
    with pytest.raises(striate.StriateError, match="12 outputs, and 1000 classes"):
        score_regenerated(create_colour_reader(224, (0, 1, 2), 12), clean_directory)


def test_classifier_of_another_dataset_raises_error(clean_directory):
    with pytest.raises(striate.StriateError, match="do not match the images'"):
        score_regenerated("cnn2_relu_cifar10", clean_directory)
