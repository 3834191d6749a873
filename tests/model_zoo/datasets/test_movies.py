"""The motion statistics of the sampled movies."""

import pytest
import torch

from striate.model_zoo.datasets.movies import create_digit_sampler, create_sliding_sampler


def measure_velocity(ramp):
    """Return the velocity (movies, frames − 1) along a `ramp` of 2 grey levels per pixel, from each frame's mean."""
    movies = create_sliding_sampler([ramp], 28)(500, torch.Generator().manual_seed(0))
    return movies.mean((2, 3, 4)).diff(dim=1) / 2


def test_sliding_window_has_constant_velocity_in_published_range():
    horizontal_ramp = (2 * torch.arange(120)).byte().expand(120, -1)
    x_velocity = measure_velocity(horizontal_ramp)
    y_velocity = measure_velocity(horizontal_ramp.T)
    speeds = torch.hypot(y_velocity, x_velocity)
    assert 0.49 < speeds.min() < 0.55
    assert 1.95 < speeds.max() < 2.01
    assert speeds.std(1).max() < 1e-3
    assert abs(x_velocity.mean()) < 0.1
    assert abs(y_velocity.mean()) < 0.1


def test_digit_movies_drift_and_preserve_total_intensity():
    digit = torch.zeros(1, 28, 28, 1, dtype=torch.uint8)
    digit[:, 8:20, 8:20] = 255
    frames = create_digit_sampler(digit)(300, torch.Generator().manual_seed(0))[..., 0]
    total_intensity = frames.sum((2, 3))
    centroids = frames.sum(2) @ torch.arange(28.0) / total_intensity
    assert total_intensity.mean().item() == pytest.approx(144 * 255, rel=0.03)
    assert centroids.mean().item() == pytest.approx(13.5, abs=0.15)
    assert centroids[:, 3].std() > 1.5 * centroids[:, 0].std()
