"""The tuning properties of each study, from (units, gratings) `rates` and (units,) `baseline_rates` in spikes/s."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from striate.benchmarks.tuning import properties
from striate.benchmarks.tuning.marques import stimuli
from striate.benchmarks.tuning.marques.stimuli import COARSE_FREQUENCIES, FREQUENCIES, ORIENTATIONS, PHASES, RADII
from striate.benchmarks.tuning.rates import MIN_RESPONSIVE_RATE

PEAK_FRACTION = 0.707  # at which a curve's width is measured
LIGHT_SMOOTHING = 0.2

PropertyValues = dict[str, np.ndarray]  # (responsive units,) values by property name


def _unflatten_conditions(rates: np.ndarray, *condition_shape: int) -> np.ndarray:
    """Reshape `rates` to (units, *condition_shape, phases)."""
    return rates.reshape(len(rates), *condition_shape, len(PHASES))


def _slice_through_peak(responses: np.ndarray, axis: int) -> np.ndarray:
    """Return each unit's curve along `axis` of (units, …) `responses`, with the other axes at its maximum."""
    unit_count = len(responses)
    flat_peak_indices = responses.reshape(unit_count, -1).argmax(1)
    peak_indices = list(np.unravel_index(flat_peak_indices, responses.shape[1:]))
    del peak_indices[axis - 1]
    return np.moveaxis(responses, axis, -1)[np.arange(unit_count), *peak_indices]


def _stack_f0_and_f1(rates: np.ndarray, baseline_rates: np.ndarray) -> np.ndarray:
    """Replace the phase axis of 5-D `rates` with two entries: F0 above baseline, and F1.

    `_slice_through_peak` then measures each unit by the one that contains its largest response.
    """
    f0 = rates.mean(-1) - baseline_rates[:, None, None, None]
    f1 = properties.compute_harmonic(rates, 1)
    return np.stack([f0, f1], axis=-1)


def _select_responsive(values_by_name: PropertyValues, evoked_rates: np.ndarray) -> PropertyValues:
    is_responsive = evoked_rates > MIN_RESPONSIVE_RATE
    return {name: values[is_responsive] for name, values in values_by_name.items()}


def compute_ringach_properties(rates: np.ndarray, baseline_rates: np.ndarray) -> PropertyValues:
    """Return the orientation selectivity and response modulation measures of Ringach et al. (2002)."""
    unit_count = len(rates)
    phase_curves = _unflatten_conditions(rates, -1)
    mean_rates = phase_curves.mean(-1)
    curves = _slice_through_peak(mean_rates.reshape(unit_count, -1, len(ORIENTATIONS)), axis=2)
    circular_variance = properties.compute_circular_variance(curves, ORIENTATIONS)
    orthogonal_ratio = properties.compute_orthogonal_preferred_ratio(curves)
    _, bandwidth = properties.find_orientation_peak(
        curves, ORIENTATIONS, peak_fraction=PEAK_FRACTION, snap_to_grid=True
    )
    preferred_phase_curves = phase_curves[np.arange(unit_count), mean_rates.argmax(1)]
    values = {
        "circular_variance": circular_variance,
        "or_bandwidth": bandwidth,
        "orth_pref_ratio": orthogonal_ratio,
        "or_selective": np.isfinite(bandwidth).astype(float),
        "cv_bandwidth_ratio": circular_variance / bandwidth,
        "opr_cv_diff": orthogonal_ratio - circular_variance,
        "max_dc": curves.max(1),
        "modulation_ratio": properties.compute_harmonic_ratio(preferred_phase_curves, 1),
    }
    return _select_responsive(values, curves.max(1) - baseline_rates)


def compute_de_valois_orientation(rates: np.ndarray, baseline_rates: np.ndarray) -> PropertyValues:
    """Return the preferred orientation, as in De Valois et al. (1982a)."""
    mean_rates = _unflatten_conditions(rates, -1, len(ORIENTATIONS)).mean(-1)
    curves = _slice_through_peak(mean_rates, axis=2)
    preferred, _ = properties.find_orientation_peak(curves, ORIENTATIONS, smoothing=LIGHT_SMOOTHING)
    return _select_responsive({"pref_or": properties.wrap_orientation(preferred)}, curves.max(1) - baseline_rates)


def compute_de_valois_frequency(rates: np.ndarray, baseline_rates: np.ndarray) -> PropertyValues:
    """Return the peak spatial frequency, as in De Valois et al. (1982b)."""
    harmonics = _stack_f0_and_f1(_unflatten_conditions(rates, 2, len(FREQUENCIES), -1), baseline_rates)
    curves = _slice_through_peak(harmonics, axis=2)
    interpolated, frequencies = properties.interpolate_frequency_curves(curves, FREQUENCIES, LIGHT_SMOOTHING)
    return _select_responsive({"peak_sf": frequencies[interpolated.argmax(1)]}, curves.max(1))


def compute_schiller_properties(rates: np.ndarray, baseline_rates: np.ndarray) -> PropertyValues:
    """Return the spatial frequency selectivity and bandwidth of Schiller et al. (1976)."""
    mean_rates = _unflatten_conditions(rates, 2, len(FREQUENCIES), -1).mean(-1)
    curves = _slice_through_peak(mean_rates, axis=2)
    interpolated, frequencies = properties.interpolate_frequency_curves(curves, FREQUENCIES, LIGHT_SMOOTHING)
    bandwidth = properties.compute_frequency_bandwidth(interpolated, frequencies, PEAK_FRACTION, snap_to_grid=True)
    values = {"sf_selective": np.isfinite(bandwidth).astype(float), "sf_bandwidth": bandwidth}
    return _select_responsive(values, curves.max(1) - baseline_rates)


def compute_cavanaugh_properties(rates: np.ndarray, baseline_rates: np.ndarray) -> PropertyValues:
    """Return the size tuning measures of Cavanaugh et al. (2002)."""
    harmonics = _stack_f0_and_f1(_unflatten_conditions(rates, len(RADII), len(COARSE_FREQUENCIES), -1), baseline_rates)
    curves = _slice_through_peak(harmonics, axis=1)
    values = properties.compute_size_properties(curves, 2 * RADII, relative_to_asymptote=True)
    return _select_responsive(values, curves.max(1))


class Study(NamedTuple):
    """A study's grating set, and the function that computes its properties from the rates for that set."""

    gratings: list[stimuli.Grating]
    compute_properties: Callable[[np.ndarray, np.ndarray], PropertyValues]


STUDIES = {
    "ringach2002": Study(stimuli.ORIENTATION_GRATINGS, compute_ringach_properties),
    "devalois1982a": Study(stimuli.ORIENTATION_GRATINGS, compute_de_valois_orientation),
    "devalois1982b": Study(stimuli.FREQUENCY_GRATINGS, compute_de_valois_frequency),
    "schiller1976": Study(stimuli.FREQUENCY_GRATINGS, compute_schiller_properties),
    "cavanaugh2002": Study(stimuli.SIZE_GRATINGS, compute_cavanaugh_properties),
}
