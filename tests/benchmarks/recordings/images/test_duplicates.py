"""The responses here are noise that an image shares with its duplicate, so any skill is a leak."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support.recordings import read_session, score_tiny_model
from tests.support.synthetic_data import make_textures, save_images

RNG = np.random.default_rng(0)
ORIGINALS = RNG.integers(0, 255, (60, 32, 32), dtype=np.uint8)
RESPONSES = np.tile(RNG.normal(size=(60, 20)), (2, 1))
NEAR_DUPLICATES = np.concatenate([ORIGINALS, ORIGINALS + 1])


def test_near_duplicates_leak_only_if_they_are_declared_distinct():
    assert score_tiny_model(RESPONSES, NEAR_DUPLICATES, twins="exact").raw > 0.7
    assert abs(score_tiny_model(RESPONSES, NEAR_DUPLICATES).raw) < 0.2


def test_exact_duplicates_do_not_leak():
    assert abs(score_tiny_model(RESPONSES, np.concatenate([ORIGINALS, ORIGINALS])).raw) < 0.2


def test_groups_do_not_leak(tmp_path):
    names = save_images(NEAR_DUPLICATES, tmp_path / "images")
    scenes = [f"{word} {index}" for word in ("Scene", "scene") for index in range(60)]
    table = pd.DataFrame({"image": names, "scene": scenes})
    table.to_csv(tmp_path / "groups.csv", index=False)
    table.join(pd.DataFrame(RESPONSES).add_prefix("u")).to_csv(tmp_path / "responses.csv", index=False)
    options = {"images": tmp_path / "images", "twins": "exact"}
    expected = score_tiny_model(RESPONSES, groups=tmp_path / "groups.csv", image_order="natural", **options).raw
    assert abs(expected) < 0.2
    assert score_tiny_model(tmp_path / "responses.csv", groups="scene", **options).raw == pytest.approx(expected)


def test_duplicate_of_test_image_is_never_trained_on():
    images = make_textures(60)
    noise = np.random.default_rng(0).normal(size=(60, 20))
    split = ["train"] * 60 + ["test"] * 30
    result = score_tiny_model(np.concatenate([noise, noise[:30]]), np.concatenate([images, images[:30]]), split=split)
    assert result.details["left_out"] == {"training images that are copies of test images": 30}
    assert abs(result.raw) < 0.2


def compress_jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=60)
    return np.asarray(Image.open(buffer))


@pytest.mark.parametrize("duplicate", [compress_jpeg, lambda image: np.roll(image, 1, 1), lambda image: image])
def test_near_duplicates_do_not_inflate_rdm_or_cka(duplicate):
    images = make_textures(40, size=64)
    noise = np.random.default_rng(0).normal(size=(40, 20))
    doubled = {"responses": np.tile(noise, (2, 1)), "images": np.concatenate([images, list(map(duplicate, images))])}
    np.testing.assert_array_equal(read_session(**doubled).bootstrap_groups, np.tile(range(40), 2))
    expected = [result.raw for result in score_tiny_model(noise, images, metric=["rdm", "cka"])]
    actual = [result.raw for result in score_tiny_model(**doubled, metric=["rdm", "cka"])]
    assert actual == pytest.approx(expected, abs=1e-6)
