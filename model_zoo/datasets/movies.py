"""Short greyscale movies for slow-feature learning."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Generator, Tensor
from torch.nn import functional

from striate.model_zoo.utils.downloads import DataFile
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import IMAGE_SUFFIXES, ImageFile, list_images

# Takes a movie count, and returns floats from 0 to 255 of shape (movies, frames, size, size, 1).
MovieSampler = Callable[[int, Generator], Tensor]

FRAME_COUNT = 4
SLIDING_SPEED_RANGE = (0.5, 2.0)  # pixels per frame
BROWNIAN_STD = 0.2  # of the initial velocity and of each change in it, in pixels per frame
ELASTIC_STD = 0.8  # of the displacement at each knot, in pixels; it is interpolated bicubically between knots
ELASTIC_KNOT_COUNT = 5  # along each axis
MAX_PHOTOGRAPH_SIZE_PX = 1744  # the longer dimension of the paper's forest scene; larger photographs are downscaled

FOREST_PHOTOGRAPH = DataFile(
    "photos/path.jpg",
    "7477457d7f17b736259f1b021864778ad4ba802cf3214e6728181ff29126bba8",
    None,
    origin="the wallpaper 'Path' in Debian's plasma-workspace-wallpapers 5.27.5 (or pass another image as `data`)",
)


def read_photographs(source: Path) -> list[Tensor]:
    """Read one image, or all images in a directory or archive, as greyscale uint8 of shape (height, width)."""
    is_single_image = source.suffix.lower() in IMAGE_SUFFIXES
    files = [ImageFile(str(source), source.read_bytes)] if is_single_image else list_images(source)
    photographs = []
    for file in files:
        image = file.open().convert("L")
        image.thumbnail((MAX_PHOTOGRAPH_SIZE_PX, MAX_PHOTOGRAPH_SIZE_PX), Image.Resampling.LANCZOS)
        photographs.append(torch.from_numpy(np.array(image)))
    return photographs


def tile_digits(digits: Tensor) -> Tensor:
    """Tile the first 10,000 of `digits` (digits, 28, 28, 1) into a 100 × 100 grid of shape (2800, 2800)."""
    return digits[:10_000].view(100, 100, 28, 28).transpose(1, 2).reshape(2800, 2800)


def create_sliding_sampler(photographs: Sequence[Tensor], size: int) -> MovieSampler:
    """Return a sampler of movies in which a window of `size` pixels moves over a photograph at constant velocity.

    The photograph, the direction and the speed are all drawn uniformly.
    """
    max_displacement = math.ceil(SLIDING_SPEED_RANGE[1] * (FRAME_COUNT - 1))
    min_size = size + max_displacement + 2
    shapes = torch.tensor([photograph.shape for photograph in photographs])
    if shapes.min() < min_size:
        raise StriateError(
            f"Each photograph in `data` must be at least {min_size} pixels high and wide; got {int(shapes.min())}. "
            "Remove the smaller ones."
        )
    # A view of every window of each photograph, with an extra row and column for bilinear interpolation.
    windows = [photograph.unfold(0, size + 1, 1).unfold(1, size + 1, 1) for photograph in photographs]

    def sample_movies(movie_count: int, generator: Generator) -> Tensor:
        photograph_indices = torch.randint(len(photographs), (movie_count,), generator=generator)
        speed = torch.empty(movie_count, 1).uniform_(*SLIDING_SPEED_RANGE, generator=generator)
        angle = 2 * math.pi * torch.rand(movie_count, generator=generator)
        velocity = speed * torch.stack([angle.sin(), angle.cos()], dim=1)
        trajectory = velocity[:, None] * torch.arange(FRAME_COUNT)[:, None]  # (movies, frames, y/x)

        # The offset is uniform over those that keep the window inside the photograph, as with rejection sampling.
        trajectory = trajectory - trajectory.amin(1, keepdim=True)
        max_offset = shapes[photograph_indices] - size - 1 - trajectory.amax(1)
        offset = max_offset * torch.rand(movie_count, 2, generator=generator)
        corners = trajectory + offset[:, None]

        integer_corners = corners.long()
        patches = torch.empty(movie_count, FRAME_COUNT, size + 1, size + 1)
        for index in photograph_indices.unique().tolist():
            mask = photograph_indices == index
            patches[mask] = windows[index][integer_corners[mask, :, 0], integer_corners[mask, :, 1]].float()
        y_fraction, x_fraction = (corners - integer_corners)[..., None, None].unbind(2)
        rows = torch.lerp(patches[..., :-1, :], patches[..., 1:, :], y_fraction)
        return torch.lerp(rows[..., :-1], rows[..., 1:], x_fraction)[..., None]

    return sample_movies


def create_digit_sampler(digits: Tensor) -> MovieSampler:
    """Return a sampler of movies in which one of `digits` (digits, size, size, 1) moves with a Brownian velocity.

    Each frame also has an independent elastic distortion.
    """
    size = digits.shape[1]
    coordinates = torch.arange(size, dtype=torch.float32)
    pixel_centres = torch.stack(torch.meshgrid(coordinates, coordinates, indexing="xy"))  # (x/y, rows, columns)
    # Bicubic interpolation from the knots is linear and separable, so it is a product with this matrix on each axis.
    identity = torch.eye(ELASTIC_KNOT_COUNT)[None, None]
    upsampling = functional.interpolate(identity, (size, ELASTIC_KNOT_COUNT), mode="bicubic", align_corners=True)[0, 0]

    def sample_movies(movie_count: int, generator: Generator) -> Tensor:
        digit_indices = torch.randint(len(digits), (movie_count,), generator=generator)
        images = digits[digit_indices].float().movedim(-1, 1)
        acceleration = BROWNIAN_STD * torch.randn(movie_count, FRAME_COUNT, 2, 1, 1, generator=generator)
        translation = acceleration.cumsum(1).cumsum(1)
        knot_shape = (movie_count, FRAME_COUNT, 2, ELASTIC_KNOT_COUNT, ELASTIC_KNOT_COUNT)
        distortion = ELASTIC_STD * torch.randn(knot_shape, generator=generator)
        displacement = upsampling @ (distortion + translation) @ upsampling.T
        grid = displacement.add_(pixel_centres).mul_(2 / (size - 1)).sub_(1)  # in `grid_sample`'s range, −1 to 1
        frames = functional.grid_sample(images, grid.movedim(2, -1).flatten(1, 2), align_corners=True)
        return frames.view(movie_count, FRAME_COUNT, size, size, 1)

    return sample_movies
