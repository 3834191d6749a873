"""Indices of contrast response and masking. Curves are (units, contrasts), and contrasts are from 0 to 1."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import trapezoid
from scipy.optimize import least_squares

# The bounds of the search exceed the presented contrasts, so that a response that does not saturate also fits.
C50_BOUNDS = (1e-3, 1e2)
EXPONENT_BOUNDS = (0.25, 8.0)
INITIAL_GRID_SIZE = 40
MASKED_C50_OCTAVES = np.linspace(-4, 12, 1601)  # relative to the unmasked c50
MIN_MASKED_RISE = 0.01  # the fraction of its range that a fitted curve must reach at the highest test contrast


class NakaRushtonFit(NamedTuple):
    """The (units,) parameters of R(c) = max_response · cⁿ / (cⁿ + c50ⁿ), and the fraction of variance explained."""

    max_response: np.ndarray
    c50: np.ndarray
    exponent: np.ndarray
    quality: np.ndarray


def evaluate_naka_rushton(contrasts: np.ndarray, c50: np.ndarray | float, exponent: np.ndarray | float) -> np.ndarray:
    """Return cⁿ / (cⁿ + c50ⁿ), broadcast over the arguments."""
    powers = (contrasts / c50) ** exponent
    return powers / (1 + powers)


def fit_naka_rushton(curves: np.ndarray, contrasts: np.ndarray) -> NakaRushtonFit:
    """Fit each of the non-negative `curves` by least squares, from the best point of a grid over c50 and n.

    A curve that is 0 throughout gives NaN. `quality` counts the response of 0 at zero contrast as a point.
    """
    log_bounds = np.log([C50_BOUNDS, EXPONENT_BOUNDS])
    # The grid excludes the bounds, since the solver must start strictly inside them.
    grid_axes = np.linspace(log_bounds[:, 0], log_bounds[:, 1], INITIAL_GRID_SIZE + 2)[1:-1].T
    grid = np.stack(np.meshgrid(*grid_axes), axis=-1).reshape(-1, 2)
    templates = evaluate_naka_rushton(contrasts, np.exp(grid[:, :1]), np.exp(grid[:, 1:]))
    templates /= np.linalg.norm(templates, axis=1, keepdims=True)

    def compute_residuals(log_parameters: np.ndarray, curve: np.ndarray) -> np.ndarray:
        shape = evaluate_naka_rushton(contrasts, *np.exp(log_parameters))
        return shape * (shape @ curve) / (shape @ shape) - curve

    parameters = np.full((len(curves), 4), np.nan)
    for unit in np.flatnonzero(curves.max(1) > 0):
        peak = curves[unit].max()
        curve = curves[unit] / peak
        initial_parameters = grid[(templates @ curve).argmax()]
        solution = least_squares(compute_residuals, initial_parameters, bounds=tuple(log_bounds.T), args=(curve,))
        c50, exponent = np.exp(solution.x)
        shape = evaluate_naka_rushton(contrasts, c50, exponent)
        total_squares = np.var([0, *curve]) * (len(curve) + 1)
        quality = 1 - 2 * solution.cost / total_squares
        parameters[unit] = peak * (shape @ curve) / (shape @ shape), c50, exponent, quality
    return NakaRushtonFit(*parameters.T)


def compute_saturation_index(curves: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Return 2 · ∫ R dc / max R − 1 from c = 0 to 1: 0 for a linear response, towards 1 if it saturates early."""
    area = trapezoid(np.pad(curves, ((0, 0), (1, 0))), [0, *contrasts])
    with np.errstate(invalid="ignore"):
        return 2 * area / curves.max(1) - 1


def compute_suppression(responses: np.ndarray, reference_responses: np.ndarray) -> np.ndarray:
    """Return 1 − `responses` / `reference_responses`, or NaN where the reference is 0."""
    return 1 - responses / np.where(reference_responses > 0, reference_responses, np.nan)


def compute_c50_shift(plaid_curves: np.ndarray, test_contrasts: np.ndarray, fit: NakaRushtonFit) -> np.ndarray:
    """Return the (units, masks) log₂ of the ratio between c50 with each mask and c50 without one.

    Each curve is fitted by R₀ + (max_response − R₀) · cⁿ / (cⁿ + c50ⁿ), where R₀ is the response to the mask alone, and
    only c50 is free. That form is exact for divisive normalization.

    Args:
        plaid_curves: The (units, masks, tests) responses. The first mask and the first test have zero contrast.
        test_contrasts: The (tests,) contrasts.
        fit: The fit without a mask. A unit whose `c50` is NaN gives NaN, as does a curve that the test does not raise.
    """
    shifts = np.full(plaid_curves.shape[:2], np.nan)
    for unit in np.flatnonzero(np.isfinite(fit.c50)):
        candidate_c50s = fit.c50[unit] * 2 ** MASKED_C50_OCTAVES[:, None]
        shapes = evaluate_naka_rushton(test_contrasts, candidate_c50s, fit.exponent[unit])  # (candidates, tests)
        mask_responses = plaid_curves[unit, :, :1]
        ranges = fit.max_response[unit] - mask_responses
        residuals = mask_responses + ranges * shapes[:, None] - plaid_curves[unit]
        best_indices = (residuals**2).sum(-1).argmin(0)
        # A curve that does not rise, or that is a step, gives only a bound on c50.
        is_defined = (ranges[:, 0] > 0) & (best_indices > 0) & (shapes[best_indices, -1] >= MIN_MASKED_RISE)
        is_defined &= best_indices < len(MASKED_C50_OCTAVES) - 1
        octaves = np.where(is_defined, MASKED_C50_OCTAVES[best_indices], np.nan)
        shifts[unit] = octaves - octaves[0]
    return shifts
