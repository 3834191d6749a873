"""`striate.corrupt` writes the images that the transform gives."""

import numpy as np
import pytest
from PIL import Image

import striate


def test_exported_image_matches_the_transform(clean_directory, release_directory):
    stem = "n01440764/764_1"
    expected = striate.Corrupt("gaussian_noise", 5)(Image.open(clean_directory / f"{stem}.png"))
    np.testing.assert_array_equal(Image.open(release_directory / f"gaussian_noise/5/{stem}.JPEG"), expected)


def test_output_directory_with_other_files_raises_error(clean_directory, tmp_path):
    (tmp_path / "notes.txt").write_text("unrelated")
    with pytest.raises(striate.StriateError, match="holds other files"):
        striate.corrupt(clean_directory, tmp_path)
