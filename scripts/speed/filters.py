"""Filter measures and grating experiments on pretrained ResNets."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import optimize

import striate
from scripts.speed.harness import (
    RESNET18,
    RESNET50,
    STRIATE,
    Row,
    report_speedup,
    report_value,
    run_process,
    time_call,
    time_cold_call,
    use_empty_cache,
)
from striate.benchmarks.catalogue import load_catalogue
from striate.benchmarks.filters import gabor
from striate.benchmarks.filters.bank import read_bank
from striate.benchmarks.filters.selectivity import FilterSelectivity
from striate.scoring.model_handle import ModelHandle

FILTER_BENCHMARKS = ["filters-orientation", "filters-color"]


def _compute_gabor_residuals(parameters: np.ndarray, y: np.ndarray, x: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the Gabor function of `parameters` at the pixels (`y`, `x`), minus `target`."""
    angle, wavenumber, log_width, log_length, even_weight, odd_weight, centre_y, centre_x = parameters
    normal = (y - centre_y) * np.cos(angle) + (x - centre_x) * np.sin(angle)
    tangent = (x - centre_x) * np.cos(angle) - (y - centre_y) * np.sin(angle)
    with np.errstate(over="ignore"):
        envelope = np.exp(-((normal * np.exp(-log_width)) ** 2 + (tangent * np.exp(-log_length)) ** 2) / 2)
    carrier = even_weight * np.cos(wavenumber * normal) + odd_weight * np.sin(wavenumber * normal)
    return envelope * carrier - target


def _compare_gabor_fits(label: str, model: str) -> Iterator[Row]:
    """Fit the first layer's filters with striate and with SciPy, from the same initial parameters."""
    preferences = FilterSelectivity(read_bank(ModelHandle(model).load_runner()))
    y, x = np.indices((7, 7)).reshape(2, -1)
    assert preferences.bank.filters is not None
    targets = gabor.compute_spatial_patterns(preferences.bank.filters)
    tensors = [torch.tensor(array).float() for array in (targets, y, x)]
    initial_parameters = gabor.estimate_initial_parameters(preferences, *tensors).numpy()
    squared_errors = []

    def fit_with_scipy() -> None:
        for parameters, target in zip(initial_parameters, targets, strict=True):
            fit = optimize.least_squares(_compute_gabor_residuals, parameters, args=(y, x, target))
            squared_errors.append(2 * fit.cost)

    seconds = time_call(lambda: gabor.fit_gabors(preferences), 3)
    yield report_speedup(f"Gabor fits to {label}'s filters", seconds, "`scipy.optimize`", time_call(fit_with_scipy), 10)
    shortfall = 1 - np.mean(squared_errors) - gabor.fit_gabors(preferences)["gabor_quality"].mean()
    yield report_value("Mean variance explained, below SciPy's by", shortfall, 0.005, unit="")


def measure_filters() -> Iterator[Row]:
    """Time the filter benchmarks and the Gabor fits."""
    network = striate.load_model(RESNET18)
    seconds = time_cold_call(lambda: striate.score(network, FILTER_BENCHMARKS))
    yield report_value("Both filter benchmarks on ResNet-18's 64 filters, Python", seconds, 2)
    with use_empty_cache():
        run = run_process(STRIATE, "score", RESNET18, *FILTER_BENCHMARKS, "--json")
    yield report_value("The same, command line with imports", run.seconds)
    yield from _compare_gabor_fits("ResNet-18", RESNET18)
    yield from _compare_gabor_fits("ResNet-50", RESNET50)


def measure_tuning() -> Iterator[Row]:
    """Time the tuning benchmarks on each stage of ResNet-50."""
    names = [name for name, benchmark in load_catalogue().items() if benchmark.family == "tuning"]
    for layer in ("layer1", "layer2", "layer3", "layer4"):
        with use_empty_cache():
            run = run_process(STRIATE, "score", RESNET50, *names, "--layer", layer, "--json")
        yield report_value(f"All tuning benchmarks on ResNet-50's `{layer}`, command line", run.seconds, 60)
