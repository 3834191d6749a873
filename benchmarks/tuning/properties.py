"""Tuning properties from tuning curves. Curves are (units, stimuli), properties are (units,), and NaN is undefined."""

from typing import Literal

import numpy as np
from scipy.interpolate import CubicSpline

HALF_POWER = 2**-0.5
MIN_SUPPRESSION = 0.1  # below it, Cavanaugh et al. define neither a summation field nor a surround
SIZE_CRITERION = 0.95
INTERPOLATED_FREQUENCY_COUNT = 100


def compute_orientation_vector(curves: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Return Σ r·e^{2iθ} / Σ r. Its modulus is the selectivity, and half its argument the preferred orientation."""
    return curves @ np.exp(2j * np.radians(orientations)) / curves.sum(1)


def compute_circular_variance(curves: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    """Return 1 − |Σ r·e^{2iθ} / Σ r|, for `orientations` in degrees."""
    return 1 - np.abs(compute_orientation_vector(curves, orientations))


def compute_orthogonal_preferred_ratio(curves: np.ndarray) -> np.ndarray:
    """Return the response at 90° from the peak, divided by the peak.

    The curves must have an even number of orientations, evenly spaced over 180°.
    """
    unit_count, orientation_count = curves.shape
    units = np.arange(unit_count)
    preferred_indices = curves.argmax(1)
    orthogonal_indices = (preferred_indices + orientation_count // 2) % orientation_count
    return curves[units, orthogonal_indices] / curves[units, preferred_indices]


def _smooth_curves(curves: np.ndarray, neighbour_weight: float, padding: Literal["wrap", "edge"]) -> np.ndarray:
    """Return the weighted mean of each point, with weight 1, and its two neighbours."""
    padded = np.pad(curves, ((0, 0), (1, 1)), mode=padding)
    neighbour_sum = padded[:, :-2] + padded[:, 2:]
    return (curves + neighbour_weight * neighbour_sum) / (1 + 2 * neighbour_weight)


def find_orientation_peak(
    curves: np.ndarray,
    orientations: np.ndarray,
    smoothing: float = 0.4,
    peak_fraction: float = HALF_POWER,
    snap_to_grid: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the preferred orientation and the half-width in degrees, from a periodic spline sampled every 1°.

    Args:
        curves: The (units, orientations) responses.
        orientations: In degrees, ascending from 0.
        smoothing: The weight of each neighbour in the smoothing that precedes the spline.
        peak_fraction: The fraction of the peak at which the width is measured.
        snap_to_grid: As in `find_crossings`.
    """
    smoothed = _smooth_curves(curves, smoothing, "wrap")
    spline = CubicSpline([*orientations, 180], np.c_[smoothed, smoothed[:, 0]], axis=1, bc_type="periodic")
    interpolated = spline(np.arange(180))
    preferred = interpolated.argmax(1)
    offsets = np.arange(-179, 180)
    centred = np.take_along_axis(interpolated, (preferred[:, None] + offsets) % 180, axis=1)
    centre_indices = np.full(len(curves), len(offsets) // 2)
    lower, upper = find_crossings(centred, offsets, peak_fraction, centre_indices, snap_to_grid)
    return preferred.astype(float), (upper - lower) / 2


def wrap_orientation(orientations: np.ndarray) -> np.ndarray:
    """Wrap orientations into −22.5° to 157.5°, the range of De Valois et al.'s histogram."""
    return (orientations + 22.5) % 180 - 22.5


def find_crossings(
    curves: np.ndarray,
    x_values: np.ndarray,
    peak_fraction: float,
    peak_indices: np.ndarray | None = None,
    snap_to_grid: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the x values below and above the peak at which each curve first falls to `peak_fraction` of it.

    Args:
        curves: The (units, points) responses.
        x_values: The (points,) stimulus values.
        peak_fraction: The threshold, relative to the peak.
        peak_indices: The (units,) index of each peak. By default, that of the maximum.
        snap_to_grid: Return the first point beyond the crossing, as Brain-Score does, and do not interpolate.
    """
    if peak_indices is None:
        peak_indices = curves.argmax(1)
    unit_count, point_count = curves.shape
    units = np.arange(unit_count)
    points = np.arange(point_count)
    threshold = peak_fraction * curves[units, peak_indices]
    is_below = curves <= threshold[:, None]

    def locate_crossing(outer_indices: np.ndarray, step_to_peak: int) -> np.ndarray:
        has_crossing = (outer_indices >= 0) & (outer_indices < point_count)
        outer = outer_indices.clip(0, point_count - 1)
        if snap_to_grid:
            return np.where(has_crossing, x_values[outer], np.nan)
        inner = (outer_indices + step_to_peak).clip(0, point_count - 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            fraction = (threshold - curves[units, outer]) / (curves[units, inner] - curves[units, outer])
            crossing = x_values[outer] + fraction * (x_values[inner] - x_values[outer])
        return np.where(has_crossing, crossing, np.nan)

    lower_indices = np.where(is_below & (points < peak_indices[:, None]), points, -1).max(1)
    upper_indices = np.where(is_below & (points > peak_indices[:, None]), points, point_count).min(1)
    return locate_crossing(lower_indices, 1), locate_crossing(upper_indices, -1)


def interpolate_frequency_curves(
    curves: np.ndarray, frequencies: np.ndarray, smoothing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth `curves`, and return their spline at 100 log-spaced frequencies, and those frequencies."""
    octaves = np.log2(frequencies)
    fine_octaves = np.linspace(octaves[0], octaves[-1], INTERPOLATED_FREQUENCY_COUNT)
    spline = CubicSpline(octaves, _smooth_curves(curves, smoothing, "edge"), axis=1)
    return spline(fine_octaves), 2**fine_octaves


def compute_frequency_bandwidth(
    curves: np.ndarray, frequencies: np.ndarray, peak_fraction: float = HALF_POWER, snap_to_grid: bool = False
) -> np.ndarray:
    """Return Schiller et al.'s measure: the lower cutoff frequency as a percentage of the upper. Higher is narrower."""
    lower, upper = find_crossings(curves, np.log2(frequencies), peak_fraction, snap_to_grid=snap_to_grid)
    return 100 * 2 ** (lower - upper)


def compute_harmonic(phase_curves: np.ndarray, order: int) -> np.ndarray:
    """Return the amplitude F1 or F2 of (…, phases) responses over one cycle of a drifting grating."""
    return 2 * np.abs(np.fft.rfft(phase_curves)[..., order]) / phase_curves.shape[-1]


def compute_harmonic_ratio(phase_curves: np.ndarray, order: int) -> np.ndarray:
    """Return F1/F0 or F2/F0 of (…, phases) responses."""
    return compute_harmonic(phase_curves, order) / phase_curves.mean(-1)


def find_summation_indices(curves: np.ndarray) -> np.ndarray:
    """Return the index of the smallest diameter at which each of the size `curves` reaches 95% of its peak."""
    return (curves >= SIZE_CRITERION * curves.max(1, keepdims=True)).argmax(1)


def compute_size_properties(
    curves: np.ndarray, diameters: np.ndarray, relative_to_asymptote: bool = False
) -> dict[str, np.ndarray]:
    """Return Cavanaugh et al.'s three measures. The response to the largest grating estimates the asymptote.

    Args:
        curves: The (units, diameters) responses.
        diameters: In degrees, ascending.
        relative_to_asymptote: End the surround within 5% of the asymptote, as Brain-Score does, and not where 95% of
            the suppression is reached.
    """
    peak = curves.max(1)
    asymptote = curves[:, -1]
    with np.errstate(invalid="ignore"):
        suppression = (peak - asymptote) / peak
    is_beyond_peak = np.arange(len(diameters)) > curves.argmax(1)[:, None]
    margin_scale = np.abs(asymptote) if relative_to_asymptote else peak - asymptote
    margin = (1 - SIZE_CRITERION) * margin_scale
    is_near_asymptote = is_beyond_peak & (curves <= (asymptote + margin)[:, None])
    is_suppressed = suppression >= MIN_SUPPRESSION
    return {
        "surround_suppression_index": suppression,
        "grating_summation_field": np.where(is_suppressed, diameters[find_summation_indices(curves)], np.nan),
        "surround_diameter": np.where(is_suppressed, diameters[is_near_asymptote.argmax(1)], np.nan),
    }
