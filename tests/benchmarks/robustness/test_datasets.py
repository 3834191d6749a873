"""Reading, labelling and sampling clean images."""

import shutil

import numpy as np
import pytest

import striate
from tests.support.corrupted_images import QUICK_OPTIONS, SYNSETS, score_regenerated
from tests.support.models import create_colour_reader
from tests.support.synthetic_data import make_tinted_images, save_images


def test_labels_are_synsets_and_not_directory_indices(clean_directory):
    result = score_regenerated(create_colour_reader(224, (0, 1, 2)), clean_directory)
    assert result.details["clean_accuracy"] == pytest.approx(1 / 3)


def test_tiny_imagenet_annotations_are_read_and_unknown_classes_are_excluded(tmp_path):
    lines = []
    for colour_index, synset in enumerate(SYNSETS):
        images = make_tinted_images(colour_index, 3, 64)
        names = save_images(images, tmp_path / "val/images", f"val_{colour_index}{{}}.JPEG")
        lines += [f"{name}\t{synset}\t0\t0\t63\t63\n" for name in names]
    (tmp_path / "val/val_annotations.txt").write_text("".join(lines))
    class_file = tmp_path / "classes.txt"
    class_file.write_bytes(b"\xef\xbb\xbfN02123045 tabby\r\n\r\nn01440764,tench\r\n")
    model = create_colour_reader(64, (1, 0, 0), 2)
    result = striate.score(model, "TinyImageNet-C-regenerated", images=tmp_path, classes=class_file, **QUICK_OPTIONS)
    assert result.details["clean_accuracy"] == 1
    assert result.details["test_images"] == 6
    assert result.details["images_of_other_classes"] == 3


def test_limit_draws_a_seeded_class_balanced_sample(clean_directory):
    samples = []
    for seed in (0, 1):
        indices = score_regenerated(create_colour_reader(), clean_directory, limit=6, seed=seed).evidence()["rows"]
        assert np.bincount(indices // 8).tolist() == [2, 2, 2]
        samples.append(indices.tolist())
    assert samples[0] != samples[1]


def test_unreadable_image_error_names_the_file(clean_directory, tmp_path):
    directory = shutil.copytree(clean_directory, tmp_path / "broken")
    (directory / "n02123045/045_3.png").write_bytes(b"not an image")
    with pytest.raises(striate.StriateError, match="Cannot read the image n02123045/045_3.png"):
        score_regenerated(create_colour_reader(), directory)


def test_corrupted_images_are_rejected_as_clean_ones(release_directory):
    with pytest.raises(striate.StriateError, match="is corrupted already"):
        score_regenerated(create_colour_reader(), release_directory)
