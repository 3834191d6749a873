"""Gabor fits to all filters of a bank, by batched Levenberg–Marquardt."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from striate.benchmarks.filters.selectivity import FilterSelectivity

MAX_ITERATIONS = 60
CONVERGENCE_TOLERANCE = 1e-5  # relative to a target's sum of squares, which is 1
FINITE_DIFFERENCE_STEP = 1e-3  # suited to float32
DAMPING_FACTORS = (0.1, 1, 10, 100)  # tried together, since they share one Jacobian
FILTER_BATCH_SIZE = 128

ModelFunction = Callable[[Tensor], Tensor]  # from (…, parameters) to (…, points)


def _evaluate_gabor(parameters: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Return the (…, pixels) values of Gabor functions at the (pixels,) coordinates `y` and `x`.

    The (…, 8) `parameters` are the angle in radians, the wavenumber in radians per pixel, log σ across and along the
    stripes, the cosine and sine amplitudes, and the centre's y and x.
    """
    angle, wavenumber, log_width, log_length, even, odd, centre_y, centre_x = parameters[..., None].unbind(-2)
    y = y - centre_y
    x = x - centre_x
    across = y * angle.cos() + x * angle.sin()
    along = x * angle.cos() - y * angle.sin()
    squared_distance = (across * (-log_width).exp()).square() + (along * (-log_length).exp()).square()
    envelope = (squared_distance.clamp_max(100) / -2).exp()  # clamped, since subnormal numbers are slow
    carrier = torch.hypot(even, odd) * (wavenumber * across - torch.atan2(odd, even)).cos()
    return envelope * carrier


def _evaluate_gabor_spectrum(parameters: Tensor, wavenumbers: Tensor, angles: Tensor) -> Tensor:
    """Return the (…, gratings) amplitude spectrum of a quadrature pair of Gabor functions.

    The (…, 5) `parameters` are the first four of `_evaluate_gabor`, and the peak amplitude.
    """
    angle, wavenumber, log_width, log_length, amplitude = parameters[..., None].unbind(-2)
    across = wavenumbers * (angles - angle).cos()
    along = wavenumbers * (angles - angle).sin()
    positive_lobe = ((across - wavenumber) * log_width.exp()).square()
    negative_lobe = ((across + wavenumber) * log_width.exp()).square()
    exponent = -torch.minimum(positive_lobe, negative_lobe) / 2 - (along * log_length.exp()).square() / 2
    return amplitude * exponent.clamp_min(-50).exp()


def _solve_least_squares(function: ModelFunction, initial: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Fit `function` to each row of (fits, points) `targets`. A fit leaves the batch once it has converged.

    Returns:
        The (fits, parameters) solutions, starting from `initial`, and their (fits,) sums of squared errors.
    """
    fit_count, parameter_count = initial.shape
    parameters = initial.clone()
    errors = (function(parameters) - targets).square().sum(1)
    damping = torch.full((fit_count,), 1e-2)
    damping_factors = torch.tensor(DAMPING_FACTORS)
    identity = torch.eye(parameter_count)
    perturbations = torch.cat([torch.zeros(1, parameter_count), FINITE_DIFFERENCE_STEP * identity])
    active = torch.arange(fit_count)
    for _ in range(MAX_ITERATIONS):
        values = function(parameters[active, None] + perturbations)
        jacobian = (values[:, 1:] - values[:, :1]) / FINITE_DIFFERENCE_STEP
        normal_matrix = jacobian @ jacobian.mT
        gradient = jacobian @ (targets[active] - values[:, 0])[..., None]

        trial_dampings = damping[active, None] * damping_factors
        regularizers = trial_dampings[..., None, None] * ((normal_matrix + 1e-4) * identity)[:, None]
        right_sides = gradient[:, None].expand(-1, len(damping_factors), -1, -1)
        steps = torch.linalg.solve_ex(normal_matrix[:, None] + regularizers, right_sides).result
        trials = parameters[active, None] + steps[..., 0]
        trial_errors = (function(trials) - targets[active, None]).square().sum(2).nan_to_num(math.inf)

        best_errors, best_indices = trial_errors.min(1)
        rows = torch.arange(len(active))
        improvement = errors[active] - best_errors
        is_improved = improvement > 0
        parameters[active[is_improved]] = trials[rows, best_indices][is_improved]
        errors[active[is_improved]] = best_errors[is_improved]
        next_damping = torch.where(is_improved, trial_dampings[rows, best_indices], 1000 * damping[active])
        damping[active] = next_damping.clamp_min(1e-5)
        should_retry = ~is_improved & (damping[active] < 1e3)
        active = active[(improvement > CONVERGENCE_TOLERANCE) | should_retry]
        if not len(active):
            break
    return parameters, errors


def compute_spatial_patterns(filters: np.ndarray) -> np.ndarray:
    """Project each of (filters, channels, height, width) onto its principal colour axis, as unit-norm rows."""
    flat_filters = filters.reshape(*filters.shape[:2], -1)
    _, _, right_vectors = np.linalg.svd(flat_filters, full_matrices=False)
    return right_vectors[:, 0]


def estimate_initial_parameters(selectivity: FilterSelectivity, patterns: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Estimate (filters, 8) initial parameters from each filter's spectral peak and the moments of its energy.

    Args:
        selectivity: The filters' selectivity.
        patterns: Their (filters, pixels) unit-norm spatial patterns.
        y: The (pixels,) row coordinates.
        x: The (pixels,) column coordinates.
    """
    energy = patterns.square()
    centre_y = energy @ y
    centre_x = energy @ x
    variance = energy @ (y.square() + x.square()) - centre_y.square() - centre_x.square()
    log_width = variance.clamp_min(0.3).log() / 2
    ones = torch.ones_like(centre_y)
    angle, wavenumber = _get_spectral_peaks(selectivity)
    initial = torch.stack([angle, wavenumber, log_width, log_width, ones, ones, centre_y, centre_x], dim=1)
    # The two amplitudes are the projections onto the cosine and sine Gabor functions.
    amplitude_columns = slice(4, 6)
    basis_parameters = initial[:, None].repeat(1, 2, 1)
    basis_parameters[..., amplitude_columns] = torch.eye(2)
    basis = _evaluate_gabor(basis_parameters, y, x)
    initial[:, amplitude_columns] = (basis * patterns[:, None]).sum(2) / (basis.square().sum(2) + 1e-6)
    return initial


def _get_spectral_peaks(selectivity: FilterSelectivity) -> tuple[Tensor, Tensor]:
    """Return each filter's preferred angle in radians, and wavenumber in radians per pixel."""
    angles = np.radians(selectivity.bank.orientations[selectivity.preferred_orientation_indices])
    wavenumbers = 2 * np.pi * selectivity.bank.frequencies[selectivity.preferred_frequency_indices]
    return torch.tensor(angles).float(), torch.tensor(wavenumbers).float()


def _build_weight_problem(selectivity: FilterSelectivity, filters: np.ndarray) -> tuple[ModelFunction, Tensor, Tensor]:
    """Return the function, initial parameters and targets for a fit to the weights."""
    y, x = torch.from_numpy(np.indices(filters.shape[2:]).reshape(2, -1)).float()
    targets = torch.from_numpy(compute_spatial_patterns(filters)).float()
    return partial(_evaluate_gabor, y=y, x=x), estimate_initial_parameters(selectivity, targets, y, x), targets


def _build_spectrum_problem(selectivity: FilterSelectivity) -> tuple[ModelFunction, Tensor, Tensor]:
    """Return the function, initial parameters and targets for a fit to the grating responses."""
    bank = selectivity.bank
    polar_grid = np.meshgrid(2 * np.pi * bank.frequencies, np.radians(bank.orientations), indexing="ij")
    wavenumbers, angles = torch.from_numpy(np.reshape(polar_grid, (2, -1))).float()
    targets = functional.normalize(torch.from_numpy(selectivity.amplitude).flatten(1).float())
    angle, wavenumber = _get_spectral_peaks(selectivity)
    log_width = (2 / wavenumber).log()
    initial = torch.stack([angle, wavenumber, log_width, log_width, targets.amax(1)], dim=1)
    return partial(_evaluate_gabor_spectrum, wavenumbers=wavenumbers, angles=angles), initial, targets


def fit_gabors(selectivity: FilterSelectivity) -> dict[str, np.ndarray]:
    """Return the `gabor_` columns of `striate.filters`.

    A first layer's weights are fitted. A deeper layer has no weights on the image, so its grating responses are.
    """
    if selectivity.bank.filters is not None:
        function, initial, targets = _build_weight_problem(selectivity, selectivity.bank.filters)
    else:
        function, initial, targets = _build_spectrum_problem(selectivity)
    batches = zip(initial.split(FILTER_BATCH_SIZE), targets.split(FILTER_BATCH_SIZE), strict=True)
    fits = [_solve_least_squares(function, *batch) for batch in batches]
    parameters = torch.cat([solution for solution, _ in fits]).double().numpy()
    errors = torch.cat([error for _, error in fits]).double().numpy()
    angle, wavenumber, log_width, log_length = parameters[:, :4].T
    columns = {
        "gabor_orientation": np.degrees(angle) % 180,
        "gabor_frequency": np.abs(wavenumber) / (2 * np.pi),
        "gabor_width": np.exp(log_width.clip(max=20)),
        "gabor_length": np.exp(log_length.clip(max=20)),
        "gabor_quality": 1 - errors,
    }
    return selectivity.mask_undefined(columns)
