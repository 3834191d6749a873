import shutil

import numpy as np
import pytest
import scipy.io
import torch
import xarray as xr
from PIL import Image
from torch import nn

import striate
from tests.support.recordings import (
    IMAGE_NAMES,
    IMAGES,
    MEANS,
    SHUFFLE,
    TRIALS,
    get_pixels,
    make_wide_table,
    read_after_choice,
    read_session,
    score_tiny_model,
)
from tests.support.synthetic_data import save_images

GREY_IMAGES = IMAGES[..., 0]


def test_images_of_any_mode_and_container_give_one_score(tmp_path):
    converters = [
        lambda pixels: Image.fromarray(pixels),
        lambda pixels: Image.fromarray(pixels).convert("P"),
        lambda pixels: Image.fromarray(pixels).convert("RGBA"),
        lambda pixels: Image.fromarray(pixels).convert("LA"),
        lambda pixels: Image.fromarray(pixels.astype(np.uint16) * 257),
    ]
    (tmp_path / "mixed").mkdir()
    for index, pixels in enumerate(GREY_IMAGES):
        converters[index % 5](pixels).save(tmp_path / "mixed" / f"im{index}.png")
    np.save(tmp_path / "images.npy", GREY_IMAGES / 255)
    scipy.io.savemat(tmp_path / "images.mat", {"images": GREY_IMAGES.transpose(1, 2, 0)})
    archive = shutil.make_archive(tmp_path / "mixed", "zip", tmp_path, "mixed")
    channels_first = np.repeat(GREY_IMAGES[:, None], 3, axis=1)
    sources = tmp_path / "mixed", archive, tmp_path / "images.npy", tmp_path / "images.mat", channels_first
    scores = {score_tiny_model(TRIALS, source, image_order="natural").raw for source in sources}
    assert scores == {score_tiny_model(TRIALS, GREY_IMAGES).raw}


def test_images_may_differ_in_size():
    images = [Image.fromarray(image).resize((32 + 16 * (index % 3),) * 2) for index, image in enumerate(IMAGES)]
    assert score_tiny_model(TRIALS, images).raw == pytest.approx(score_tiny_model(TRIALS).raw, abs=0.03)


def test_damaged_image_is_named(tmp_path):
    save_images(IMAGES, tmp_path)
    (tmp_path / "7.png").write_text("broken")
    with pytest.raises(striate.StriateError, match="7.png"):
        read_session(TRIALS, tmp_path)


def test_named_images_in_memory_are_joined_by_name():
    by_name = dict(zip(IMAGE_NAMES[SHUFFLE], IMAGES[SHUFFLE], strict=True))
    for images in (by_name, xr.DataArray(IMAGES[SHUFFLE], {"file": IMAGE_NAMES[SHUFFLE]}, ["file", "y", "x", "rgb"])):
        np.testing.assert_array_equal(read_session(make_wide_table(), images).means, MEANS[SHUFFLE])


def test_offset_moves_stimulus_right_and_up():
    white_images = np.full((40, 10, 10), 255, np.uint8)
    screen = np.asarray(read_session(MEANS, white_images, degrees=1, offset=(1, 0.5)).stimuli.render(4)[0]())
    assert (screen[10:20, 25:35] == 255).all()
    assert (screen == 128).sum() == 40 * 40 - 100


def test_8_bit_values_in_uint16_array_are_not_rescaled():
    np.testing.assert_array_equal(get_pixels(read_session(MEANS, IMAGES.astype(np.uint16))), IMAGES)


def test_floats_above_1_require_white():
    overshooting = np.where(IMAGES == 255, 1.02, IMAGES / 255)
    np.testing.assert_array_equal(get_pixels(read_after_choice(MEANS, overshooting, {"white": 1})), IMAGES)


def test_12_bit_images_require_white(tmp_path):
    save_images(np.rint(GREY_IMAGES / 255 * 4095).astype(np.uint16), tmp_path)
    np.testing.assert_array_equal(get_pixels(read_after_choice(MEANS, tmp_path, {"white": 4095}))[..., 0], GREY_IMAGES)


def test_transparent_background_is_grey_or_as_given(tmp_path):
    alpha = np.full((40, 32, 32, 1), 255, dtype=np.uint8)
    alpha[:, :10] = 0
    rgba = np.concatenate([IMAGES, alpha], axis=-1)
    save_images(rgba, tmp_path)
    for source in (tmp_path, rgba, rgba / 255 - 1e-4 * (rgba > 0)):
        np.testing.assert_array_equal(get_pixels(read_session(MEANS, source)), np.where(alpha, IMAGES, 128))
        session = read_session(MEANS, source, background="white")
        np.testing.assert_array_equal(get_pixels(session), np.where(alpha, IMAGES, 255))


def test_exif_rotation_raises_ambiguity_error(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # rotate clockwise
    for name, image in zip(IMAGE_NAMES, IMAGES, strict=True):
        Image.fromarray(np.rot90(image)).save(
            tmp_path / name.replace("png", "jpg"), quality=100, subsampling=0, exif=exif
        )
    assert np.abs(get_pixels(read_after_choice(MEANS, tmp_path, {"exif_rotation": "apply"})) - IMAGES).max() < 6
    stored = get_pixels(read_session(MEANS, tmp_path, exif_rotation="ignore"))
    assert np.abs(stored - np.rot90(IMAGES, axes=(1, 2))).max() < 6


@pytest.mark.parametrize("images", [IMAGES, GREY_IMAGES, IMAGES.transpose(0, 3, 1, 2)], ids=["rgb", "grey", "planar"])
def test_square_images_may_be_flattened(images):
    np.testing.assert_array_equal(get_pixels(read_session(MEANS, images.reshape(40, -1)))[..., 0], GREY_IMAGES)


def test_flattened_images_that_are_not_square_raise_ambiguity_error():
    images = GREY_IMAGES[:, :16]
    session = read_after_choice(MEANS, images.reshape(40, -1), {"image_shape": "n,16,32"})
    np.testing.assert_array_equal(get_pixels(session)[..., 0], images)


def test_non_square_images_get_note():
    images = GREY_IMAGES[:, :16]
    assert any("not square" in note.text for note in striate.recordings(MEANS, images, region="V4", degrees=4).notes)


# The whole pattern lies within one 8-bit level.
FAINT_IMAGES = (128 + 0.9 * (IMAGES / 255 - 0.5)) / 255
IDENTITY_MODEL = striate.Model(
    nn.Sequential(nn.Identity(), nn.Flatten()), striate.Preprocessing(32, (0, 0, 0), (1, 1, 1)), 4
)


@pytest.mark.parametrize("source", ["rgb", "grey", "tiff", "16-bit png"])
def test_extraction_does_not_round_pixels(tmp_path, source):
    expected = FAINT_IMAGES if source == "rgb" else FAINT_IMAGES[..., :1]
    images = expected if source in ("rgb", "grey") else tmp_path
    if source == "tiff":
        save_images(expected[..., 0].astype(np.float32), tmp_path, "{}.tif")
    elif source == "16-bit png":
        save_images(np.rint(65535 * expected[..., 0]).astype(np.uint16), tmp_path)
    actual = striate.extract(IDENTITY_MODEL, "1", images=images).values.reshape(40, 3, 32, 32)
    np.testing.assert_allclose(actual.transpose(0, 2, 3, 1), np.broadcast_to(expected, IMAGES.shape), atol=1e-5)


def test_float_pixels_survive_rendering_and_resizing():
    screen = np.pad(FAINT_IMAGES, [(0, 0), (16, 16), (16, 16), (0, 0)], constant_values=128 / 255)
    inputs = torch.from_numpy(screen).permute(0, 3, 1, 2)
    expected = nn.functional.interpolate(inputs, 32, mode="bilinear", antialias=True).flatten(1)
    actual = striate.extract(IDENTITY_MODEL, "1", images=FAINT_IMAGES, degrees=2)
    np.testing.assert_allclose(actual.values, expected, atol=1e-6)


def test_low_contrast_images_score_as_their_full_contrast_versions():
    expected = score_tiny_model(TRIALS, IMAGES, model=IDENTITY_MODEL).raw
    assert score_tiny_model(TRIALS, FAINT_IMAGES, model=IDENTITY_MODEL).raw == pytest.approx(expected, abs=1e-3)


def test_saved_benchmark_preserves_float_pixels():
    expected = score_tiny_model(TRIALS, IMAGES, model=IDENTITY_MODEL).raw
    striate.add_benchmark("Faint", TRIALS, FAINT_IMAGES, region="V4", degrees=4)
    assert striate.score(IDENTITY_MODEL, "Faint", "1").raw == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_on_8_bit_levels_keep_hash_of_8_bit_images(dtype):
    sources = IMAGES, (IMAGES / 255).astype(dtype)
    assert len({striate.recordings(MEANS, images, region="V4", degrees=4).content_hash for images in sources}) == 1
