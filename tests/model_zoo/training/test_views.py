"""The student's views of an image."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from striate.model_zoo.training import views
from tests.support.synthetic_data import make_textures


def create_images(count=4, size=32):
    return torch.from_numpy(make_textures(count, size)).movedim(-1, 1) / 255


def create_generator(seed=0):
    return torch.Generator().manual_seed(seed)


@given(seed=st.integers(0, 2**31), count=st.integers(1, 9), is_blank=st.booleans())
def test_views_are_valid_images_that_depend_only_on_seed(seed, count, is_blank):
    images = torch.ones(count, 3, 32, 32) if is_blank else create_images(count)
    original_images = images.clone()
    actual = views.create_student_views(images, create_generator(seed))
    assert actual.shape == images.shape
    assert 0 <= actual.min() <= actual.max() <= 1
    assert torch.equal(actual, views.create_student_views(images, create_generator(seed)))
    assert torch.equal(images, original_images)


@pytest.mark.parametrize("transform", [*views.TRANSFORM_PROBABILITIES, views.shrink_on_grey])
def test_transform_changes_each_image(transform):
    images = create_images()
    changes = (transform(images, create_generator()) - images).abs().mean((1, 2, 3))
    assert (changes > 1e-3).all()


def test_shrunk_image_lies_on_screen_grey():
    actual = views.shrink_on_grey(torch.ones(1, 3, 64, 64), create_generator())
    assert set((255 * actual).round().unique().tolist()) == {128, 255}


def test_amplitude_mixing_keeps_phase_spectrum():
    images = torch.rand(2, 3, 16, 16, generator=create_generator())
    ratios = torch.fft.rfft2(views.mix_amplitude_spectra(images, create_generator())) / torch.fft.rfft2(images)
    assert ratios.angle().abs().max() < 1e-2


def test_contours_follow_boundary_of_square():
    images = torch.zeros(1, 3, 64, 64)
    images[..., 16:48, 16:48] = 1
    row = views.draw_contours(images, create_generator())[0, 0, 32]
    assert row[[0, 32, 63]].tolist() == [1, 1, 1]
    assert row[[16, 47]].tolist() == [0, 0]
