"""The flagships' population of V1 cells."""

import numpy as np
import pytest
import torch

import striate
from striate.model_zoo.layers.v1_population import Population
from striate.model_zoo.training.recipe import load_recipe
from tests.support.synthetic_data import make_textures

PREPROCESSING = striate.Preprocessing()
SEEDS = load_recipe("resnet50_cortex").model["cells"]


def compute_rates(pixels, seeds=SEEDS, **options):
    """Return the population's rates for uint8 `pixels` of shape (images, height, width, 3)."""
    population = Population(seeds, PREPROCESSING.mean, PREPROCESSING.std, **options)
    return population(PREPROCESSING.standardize(torch.from_numpy(pixels)))


def measure_grating_rates(radius_px, **options):
    """Return the rates (phases, luminance cells) at the centre of a vertical grating of 3 cycles per degree."""
    y, x = np.indices((196, 196)) - 97
    phases = np.arange(8)[:, None, None] / 8
    gratings = np.sin(2 * np.pi * (x * 3 / 28 + phases)) * (np.hypot(y, x) < radius_px)
    pixels = np.repeat(128 + 127 * gratings[..., None], 3, -1).round().astype(np.uint8)
    return compute_rates(pixels, **options)[:, :192, 24, 24]


def count_phase_invariant_cells(rates):
    is_invariant = rates.amin(0) > 0.7 * rates.amax(0)
    return (is_invariant & (rates.mean(0) > 15)).sum()


def test_rates_match_equation():
    population = Population(SEEDS[:2], PREPROCESSING.mean, PREPROCESSING.std)
    pixels = make_textures(1, 64)
    luminance = (pixels[0].mean(-1) - 128) / 127.5
    filter_outputs = (population.filters.numpy().reshape(3, 2, 28, 28) * luminance[20:48, 16:44]).sum((2, 3))
    rows, columns = np.indices((64, 64)) // 4
    squared_distance = (rows - 8) ** 2 + (columns - 7) ** 2
    actual = compute_rates(pixels, SEEDS[:2])[0, :, 8, 7]
    for cell_index in range(6):
        even, odd, ring = filter_outputs[:, cell_index % 2]
        weights = population.weights.flatten(1)[:, cell_index].numpy()
        drive = max(0, weights @ [even, odd, np.hypot(even, odd), abs(ring)])
        suppression, surround_index = population.pooling[cell_index].max(0)
        window = np.exp(-squared_distance / (2 * float(population.widths[surround_index]) ** 2))
        contrast = 2 * np.cov(luminance.ravel(), aweights=window.ravel(), ddof=0)
        linear_range, gain, spontaneous_rate = population.constants[:, cell_index].tolist()
        denominator = np.sqrt(linear_range + drive) * (1 + float(suppression) * contrast**2)
        assert actual[cell_index].item() == pytest.approx(spontaneous_rate + gain * drive / denominator, rel=1e-3)


def test_seeds_reproduce_released_cells():
    mean_rates = compute_rates(make_textures(1, 64)).mean((0, 2, 3))
    assert mean_rates[::50].tolist() == pytest.approx([6.238, 0.366, 4.495, 1.834, 0.958], rel=1e-3)


def test_large_grating_suppresses_rates():
    small_grating_rates = measure_grating_rates(22).mean(0)
    large_grating_rates = measure_grating_rates(98).mean(0)
    is_responsive = small_grating_rates > 15
    assert (large_grating_rates / small_grating_rates)[is_responsive].quantile(0.25) < 0.8


def test_no_surround_suppression_without_divnorm():
    actual = measure_grating_rates(98, divnorm=False)
    torch.testing.assert_close(actual, measure_grating_rates(22, divnorm=False), atol=1e-3, rtol=1e-3)


def test_phase_invariance_requires_complex_cells():
    assert count_phase_invariant_cells(measure_grating_rates(22)) >= 5
    assert count_phase_invariant_cells(measure_grating_rates(22, complex_cells=False)) < 5
