import pytest

import striate
from tests.support.corrupted_images import QUICK_OPTIONS, SYNSETS
from tests.support.synthetic_data import make_tinted_images, save_images


@pytest.fixture(scope="session")
def clean_directory(tmp_path_factory):
    """Eight images of each of `SYNSETS`, whose class is the colour of one corner."""
    directory = tmp_path_factory.mktemp("clean")
    for colour_index, synset in enumerate(SYNSETS):
        save_images(make_tinted_images(colour_index, 8), directory / synset, f"{synset[-3:]}_{{}}.png")
    return directory


@pytest.fixture(scope="session")
def release_directory(clean_directory, tmp_path_factory):
    """Those images under the variants of `QUICK_OPTIONS`, in the layout of the ImageNet-C release."""
    directory = tmp_path_factory.mktemp("released") / "ImageNet-C"
    striate.corrupt(clean_directory, directory, **QUICK_OPTIONS)
    return directory
